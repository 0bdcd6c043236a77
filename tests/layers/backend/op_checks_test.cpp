#include <gmock/gmock.h>

#include <functional>

#include "layers/backend/arena.h"
#include "layers/backend/host_stream.h"

namespace baton {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Tensor shaped(DType type, std::int64_t rows, std::int64_t cols) {
  return Arena::measuring().take(type, rows, cols);
}
Tensor work(std::int64_t rows, std::int64_t cols) {
  return shaped(DType::kBF16, rows, cols);
}
Tensor fp32(std::int64_t rows, std::int64_t cols) {
  return shaped(DType::kF32, rows, cols);
}
Tensor ints(std::int64_t cols) {
  return shaped(DType::kI32, 1, cols);
}

void expect_refused(const op::Any& operation, const std::string& words) {
  EXPECT_THAT([&] { DryStream().run(operation); },
              ThrowsMessage<std::invalid_argument>(HasSubstr(words)));
}

/// `good` passes, and is refused once any of these tensors has a row or a column too many, or a
/// type that does not belong.
template <typename Op>
void expect_strict(const Op& good, std::initializer_list<Tensor Op::*> tensors, const char* name) {
  EXPECT_NO_THROW(op::check(good)) << name;
  int index = 0;
  for (Tensor Op::*member : tensors) {
    SCOPED_TRACE(::testing::Message() << name << ", tensor " << index++);
    const Tensor& was = good.*member;
    for (const Tensor& wrong :
         {shaped(was.type, was.rows + 1, was.cols), shaped(was.type, was.rows, was.cols + 1),
          shaped(DType::kF16, was.rows, was.cols)}) {
      Op bad = good;
      bad.*member = wrong;
      expect_refused(bad, name);
    }
  }
}

TEST(OpChecks, NameTheOperationTheArgumentAndBothShapes) {
  expect_refused(op::Gemm{work(2, 3), work(4, 5), work(2, 5)},
                 "Gemm: b should be bf16[3, 5], but is bf16[4, 5]");
}

TEST(OpChecks, Matrices) {
  using op::Copy, op::Gemm, op::SumGroups, op::SumRows;
  expect_strict(Copy{work(9, 3), work(2, 3), ints(2), work(2, 3)},
                {&Copy::to, &Copy::rows, &Copy::addend}, "Copy");
  expect_strict(Gemm{work(3, 2), work(5, 3), fp32(2, 5), true, true},
                {&Gemm::a, &Gemm::b, &Gemm::c}, "Gemm");
  expect_strict(SumRows{work(4, 3), fp32(1, 3)}, {&SumRows::to}, "SumRows");
  expect_strict(SumGroups{work(4, 3), ints(4), ints(3), fp32(2, 3)},
                {&SumGroups::order, &SumGroups::starts, &SumGroups::to}, "SumGroups");
  expect_refused(op::Zero{}, "missing");
  expect_refused(Copy{ints(3), work(1, 3)}, "ints");
  expect_refused(Copy{.from = work(1, 3), .to = work(1, 3), .dropout = {0.5F}}, "dropout needs");
  expect_refused(Copy{.from = work(1, 3), .to = work(1, 3), .dropout = {1}}, "dropout rate");
  double total = 0;
  expect_refused(op::Total{fp32(2, 4).slice_cols(0, 2), &total}, "contiguous");
}

TEST(OpChecks, LstmSteps) {
  using Step = op::LstmStep;
  using Back = op::LstmStepBackward;
  const Tensor state = work(2, 3);
  const op::Cell cell{work(2, 12), fp32(2, 3), fp32(2, 3), ints(2)};
  expect_strict(
      Step{work(2, 5), work(12, 5), work(1, 12), 1, cell, false, state, state, state, state},
      {&Step::input, &Step::weights, &Step::bias, &Step::hidden, &Step::residual, &Step::output,
       &Step::dropped},
      "LstmStep");
  expect_strict(Back{work(2, 5), work(5, 4), work(2, 4), {}, state, state, state, cell, fp32(2, 3)},
                {&Back::above, &Back::weights, &Back::product, &Back::d_output, &Back::d_residual,
                 &Back::d_recurrent, &Back::d_cell},
                "LstmStepBackward");
}

TEST(OpChecks, LstmLayers) {
  using Back = op::LstmBackward;
  using Weights = op::LstmWeightGradient;
  op::LstmSequence layer{2,       work(8, 5),  work(12, 8), work(1, 12), 1,
                         ints(2), work(10, 3), fp32(2, 3),  true,        ints(1).data};
  expect_strict(op::LstmForward{layer, fp32(2, 3)}, {&op::LstmForward::last_cell}, "LstmForward");
  expect_strict(Back{layer, work(8, 3), fp32(2, 3), work(8, 5), work(2, 3), fp32(2, 3)},
                {&Back::d_hidden, &Back::d_last_cell, &Back::d_input, &Back::d_first_hidden,
                 &Back::d_first_cell},
                "LstmBackward");
  expect_strict(Weights{layer, fp32(12, 8), fp32(1, 12)}, {&Weights::d_weights, &Weights::d_bias},
                "LstmWeightGradient");
  layer.training = false;
  expect_refused(Back{layer, work(8, 3), {}, work(8, 5)}, "for training");
  layer.reserve = nullptr;
  expect_refused(op::LstmForward{layer}, "reserve");
  layer.batch = 3;
  expect_refused(op::LstmForward{layer}, "whole number of positions");
}

TEST(OpChecks, Attention) {
  using op::Attend;
  using Back = op::AttendBackward;
  using Rest = op::MemoryBackward;
  const op::Memory memory{work(10, 3), work(10, 6), ints(2), fp32(1, 3)};
  expect_strict(
      Attend{memory, work(4, 3), fp32(4, 5), work(4, 6), work(4, 6), work(4, 6)},
      {&Attend::query, &Attend::alignment, &Attend::addend, &Attend::context, &Attend::dropped},
      "Attend");
  expect_strict(Back{memory, work(2, 3), fp32(2, 5), work(2, 6), work(2, 6), Dropout{}, fp32(2, 5),
                     work(2, 3), work(2, 3)},
                {&Back::query, &Back::alignment, &Back::d_context, &Back::d_dropped,
                 &Back::d_scores, &Back::addend, &Back::d_query},
                "AttendBackward");
  expect_strict(Rest{memory, work(8, 3), fp32(8, 5), fp32(8, 5), work(8, 6), work(10, 3),
                     work(10, 6), fp32(2, 3)},
                {&Rest::queries, &Rest::alignments, &Rest::d_scores, &Rest::d_contexts,
                 &Rest::d_keys, &Rest::d_values, &Rest::d_score_weights},
                "MemoryBackward");
  expect_refused(op::ScoreWeightsBackward{work(1, 3), {}, fp32(1, 3)}, "d_direction");
}

TEST(OpChecks, LossUpdateAndSearch) {
  using op::CrossEntropy, op::TopWords, op::Update;
  const StepInputs step;
  const TrainState state;
  const Tensor master = fp32(4, 3);
  expect_strict(CrossEntropy{work(2, 8), 5, ints(2), fp32(1, 2)},
                {&CrossEntropy::labels, &CrossEntropy::losses}, "CrossEntropy");
  expect_refused(CrossEntropy{work(2, 8), 9, ints(2), fp32(1, 2)}, "vocabulary");
  expect_refused(CrossEntropy{work(2, 8), 5, ints(2), fp32(1, 2), &step}, "training state");
  expect_strict(
      Update{Optimizer::kAdam, master, {}, fp32(2, 3), ints(2), master, master, &step, &state},
      {&Update::master, &Update::gradient, &Update::rows, &Update::first_moment,
       &Update::second_moment},
      "Update");
  expect_strict(TopWords{work(1, 8), 5, ints(3), fp32(1, 3), 1, 0, ints(1), ints(1)},
                {&TopWords::words, &TopWords::log_probs, &TopWords::streams, &TopWords::positions},
                "TopWords");
  expect_refused(op::AdvanceBeams{.candidate_words = ints(3), .caps = ints(2)}, "hypotheses");
  expect_refused(op::Delay{-1}, "negative");
}

}  // namespace
}  // namespace baton
