#include <array>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

constexpr std::int64_t kForwardCost = 40;
constexpr std::int64_t kBackwardCost = 16;

/// Where a piece starts in a tensor, or null if that is absent.
float* at(const Tensor& tensor, const Piece& piece) {
  return tensor ? row_of(tensor, piece.row) + piece.first : nullptr;
}

RowMask mask_at(const Dropout& dropout, const Piece& piece) {
  return dropout.from(0, piece.first).row(piece.row);
}

bool past_length(const op::Cell& cell, std::int64_t sentence) {
  return cell.lengths && cell.position >= ints_of(cell.lengths)[sentence];
}

void clear_gates(const op::Cell& cell, const Piece& piece) {
  for (int gate = 0; gate < 4; ++gate) {
    std::fill_n(at(cell.gates, piece) + gate * cell.after.cols, piece.count, 0.0F);
  }
}

/// The gates get a loop each: their rows lie a power of two apart, and compete for the same few
/// lines of the cache if they are all walked at once.
BATON_VECTORISED void advance_cells(const op::LstmStep& step, const Piece& piece) {
  const std::int64_t units = step.hidden.cols;
  const std::int64_t count = piece.count;
  float* gates = at(step.cell.gates, piece);
  const auto activate = [&](int gate, const auto& function) {
    float* values = gates + gate * units;
    const float* bias = step.bias.as<float>() + gate * units + piece.first;
#pragma omp simd
    for (std::int64_t j = 0; j < count; ++j) values[j] = function(values[j] + bias[j]);
    return values;
  };
  const float forget_bias = step.forget_bias;
  const float* input = activate(0, [](float x) { return fast_sigmoid(x); });
  const float* forget = activate(1, [=](float x) { return fast_sigmoid(x + forget_bias); });
  const float* candidate = activate(2, [](float x) { return fast_tanh(x); });
  const float* output = activate(3, [](float x) { return fast_sigmoid(x); });

  const float* before = at(step.cell.before, piece);
  float* after = at(step.cell.after, piece);
  float* hidden = at(step.hidden, piece);
#pragma omp simd
  for (std::int64_t j = 0; j < count; ++j) {
    const float cell = forget[j] * before[j] + input[j] * candidate[j];
    after[j] = cell;
    hidden[j] = output[j] * fast_tanh(cell);
  }
}

void forward_piece(const op::LstmStep& step, const Piece& piece) {
  float* hidden = at(step.hidden, piece);
  if (past_length(step.cell, piece.row)) {
    clear_gates(step.cell, piece);
    combine(at(step.cell.after, piece), piece.count, at(step.cell.before, piece));
    std::fill_n(hidden, piece.count, 0.0F);
  } else {
    advance_cells(step, piece);
  }
  if (!step.output && !step.dropped) return;
  float* sum = at(step.output ? step.output : step.dropped, piece);
  combine(sum, piece.count, at(step.residual, piece), hidden);
  if (step.dropped) {
    combine(at(step.dropped, piece), piece.count, nullptr, sum, mask_at(step.dropout, piece));
  }
}

BATON_VECTORISED void differentiate_cells(const op::LstmStepBackward& step, const Piece& piece,
                                          const float* d_hidden) {
  const std::int64_t units = step.d_cell.cols;
  const std::int64_t count = piece.count;
  float* input = at(step.cell.gates, piece);
  float* forget = input + units;
  float* candidate = forget + units;
  float* output = candidate + units;
  const float* before = at(step.cell.before, piece);
  const float* after = at(step.cell.after, piece);
  float* d_cell = at(step.d_cell, piece);
#pragma omp simd
  for (std::int64_t j = 0; j < count; ++j) {
    const float squashed = fast_tanh(after[j]);
    const float o = output[j];
    d_cell[j] += d_hidden[j] * o * (1 - squashed * squashed);
    output[j] = d_hidden[j] * squashed * o * (1 - o);
  }
#pragma omp simd
  for (std::int64_t j = 0; j < count; ++j) {
    const float i = input[j];
    const float f = forget[j];
    const float g = candidate[j];
    const float d_after = d_cell[j];
    input[j] = d_after * g * i * (1 - i);
    forget[j] = d_after * before[j] * f * (1 - f);
    candidate[j] = d_after * i * (1 - g * g);
    d_cell[j] = d_after * f;
  }
}

void backward_piece(const op::LstmStepBackward& step, const Piece& piece) {
  std::array<float, kPieceCols> d_hidden;
  combine(d_hidden.data(), piece.count, at(step.d_output, piece),
          step.above ? at(step.product, piece) : nullptr, mask_at(step.dropout, piece));
  if (step.d_residual) std::copy_n(d_hidden.data(), piece.count, at(step.d_residual, piece));
  if (past_length(step.cell, piece.row)) {
    clear_gates(step.cell, piece);
    return;
  }
  combine(d_hidden.data(), piece.count, d_hidden.data(), at(step.d_recurrent, piece));
  differentiate_cells(step, piece, d_hidden.data());
}

}  // namespace

op::Gemm product_of(const op::LstmStep& step) {
  return {.a = step.input,
          .b = step.weights,
          .c = step.cell.gates,
          .transpose_b = true,
          .accumulate = step.add_gates};
}

void finish(const op::LstmStep& step) {
  parallel_pieces(step.hidden.rows, step.hidden.cols, kForwardCost,
                  [&](const Piece& piece) { forward_piece(step, piece); });
}

void run(const op::LstmStepBackward& step) {
  if (step.above) run(op::Gemm{step.above, step.weights, step.product});
  parallel_pieces(step.d_cell.rows, step.d_cell.cols, kBackwardCost,
                  [&](const Piece& piece) { backward_piece(step, piece); });
}

}  // namespace baton::cpu
