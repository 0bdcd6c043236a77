#include <fmt/format.h>

#include <cmath>

#include "layers/backend/stepwise_lstm.h"
#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

class LstmStepOps : public OpTest {};
BATON_TEST_ON(LstmStepOps, backends());

class LstmLayerOps : public OpTest {};
BATON_TEST_ON(LstmLayerOps, lstm_backends());

struct Size {
  std::int64_t batch;
  std::int64_t units;
  std::int64_t inputs;
  int variants;
  std::int64_t time = 1;

  std::string name(const char* op) const {
    return fmt::format("{} T={} B={} H={} inputs={}", op, time, batch, units, inputs);
  }
};

/// Steps run at this position, in sentences of up to twice the length.
constexpr std::int32_t kPosition = 2;

/// A scale for weights that keeps their products with `count` inputs near 1.
double weight_scale(std::int64_t count) {
  return 2 / std::sqrt(static_cast<double>(count));
}

void step_case(OpCase& c, const Size& s) {
  const Shape state = c.work(s.batch, s.units);
  const Shape gates = c.work(s.batch, 4 * s.units);
  op::LstmStep step{
      .input = c.given("input", c.work(s.batch, s.inputs)),
      .weights = c.given("weights", c.work(4 * s.units, s.inputs), weight_scale(s.inputs)),
      .bias = c.given("bias", c.work(1, 4 * s.units)),
      .forget_bias = c.option("forget_bias") ? 0.75F : 0,
      .cell = {.before = c.given("before", c.fp32(s.batch, s.units), 2), .position = kPosition},
      .add_gates = c.option("add_gates"),
      .hidden = c.output("hidden", state),
      .residual = c.maybe_given("residual", state),
      .output = c.maybe_output("output", state),
      .dropped = c.maybe_output("dropped", state)};
  op::Cell& cell = step.cell;
  cell.gates = step.add_gates ? c.given("gates", gates) : c.output("gates", gates);
  cell.after = c.option("in_place") ? cell.before : c.output("after", c.fp32(s.batch, s.units));
  if (c.option("lengths"))
    cell.lengths = c.given("lengths", ragged_lengths(s.batch, 2 * kPosition));
  if (step.dropped) step.dropout = c.dropout(s.batch);
  c.run(step);
}

TEST_P(LstmStepOps, Forward) {
  for (const Size& size : std::initializer_list<Size>{{1, 1, 1, 4},
                                                      {3, 37, 5, 12},
                                                      {37, 3, 41, 4},
                                                      {2, 2051, 3, 2},
                                                      {5, 64, 128, 12},
                                                      {1, 128, 128, 2},
                                                      {32, 128, 384, 4},
                                                      {100, 256, 256, 3},
                                                      {300, 64, 72, 2},
                                                      {128, 512, 1024, 1}}) {
    check(size.name("LstmStep"), size.variants, [&](OpCase& c) { step_case(c, size); });
  }
}

TEST_P(LstmStepOps, GatesSaturateAndCarryNaN) {
  check("LstmStep with extreme sums", 1, [](OpCase& c) {
    const auto extreme = [](std::int64_t row, std::int64_t col, double noise) {
      return row == 1 && col % 65 == 0 ? NAN : noise * std::pow(10, row - 3);
    };
    c.run(op::LstmStep{.input = c.given("input", c.work(8, 64), 0),
                       .weights = c.given("weights", c.work(256, 64)),
                       .bias = c.given("bias", c.work(1, 256), 0),
                       .cell = {.gates = c.given("gates", c.work(8, 256), extreme),
                                .before = c.given("before", c.fp32(8, 64), 200),
                                .after = c.output("after", c.fp32(8, 64))},
                       .add_gates = true,
                       .hidden = c.output("hidden", c.work(8, 64))});
  });
}

/// A cell as forward might have left it.
op::Cell finished_cell(OpCase& c, const Size& s) {
  const bool ragged = c.option("lengths");
  const std::vector<std::int32_t> lengths = ragged_lengths(s.batch, 2 * kPosition);
  const auto gate = [&](std::int64_t row, std::int64_t col, double noise) {
    if (ragged && lengths[row] <= kPosition) return 0.0;
    return col / s.units == 2 ? noise : (noise + 1) / 2;
  };
  return {.gates = c.given("gates", c.work(s.batch, 4 * s.units), gate),
          .before = c.given("before", c.fp32(s.batch, s.units), 2),
          .after = c.given("after", c.fp32(s.batch, s.units), 2),
          .lengths = ragged ? c.given("lengths", lengths) : Tensor{},
          .position = kPosition};
}

void step_backward_case(OpCase& c, const Size& s, std::int64_t extra) {
  const Shape state = c.work(s.batch, s.units);
  op::LstmStepBackward step{.d_output = c.maybe_given("d_output", state),
                            .d_recurrent = c.maybe_given("d_recurrent", state),
                            .cell = finished_cell(c, s),
                            .d_cell = c.given("d_cell", c.fp32(s.batch, s.units))};
  if (c.option("above")) {
    const std::int64_t cols = s.units + extra;
    Shape product = c.work(s.batch, cols);
    product.scratch_cols = s.units;
    step.above = c.given("above", c.work(s.batch, s.inputs));
    step.weights = c.given("weights", c.work(s.inputs, cols), weight_scale(s.inputs));
    step.product = c.output("product", product);
    step.dropout = c.dropout(s.batch);
  }
  if (c.option("d_residual")) {
    step.d_residual =
        step.d_output && c.option("in_place") ? step.d_output : c.output("d_residual", state);
  }
  c.run(step);
}

TEST_P(LstmStepOps, Backward) {
  const std::initializer_list<std::pair<Size, std::int64_t>> sizes{
      {{1, 1, 1, 4}, 0},         {{3, 37, 5, 12}, 37},      {{37, 3, 12, 4}, 2},
      {{2, 2051, 3, 2}, 0},      {{5, 64, 256, 12}, 64},    {{1, 128, 512, 2}, 0},
      {{32, 128, 512, 6}, 0},    {{100, 256, 256, 4}, 512}, {{300, 64, 256, 2}, 8},
      {{128, 512, 2048, 1}, 512}};
  for (const auto& size : sizes) {
    check(fmt::format("{} E={}", size.first.name("LstmStepBackward"), size.second),
          size.first.variants, [&](OpCase& c) { step_backward_case(c, size.first, size.second); });
  }
}

op::LstmSequence layer_of(OpCase& c, const Size& s, bool training) {
  const std::int64_t joined = s.inputs + s.units;
  const bool first_state = c.option("first_state");
  const auto first_hidden = [&](std::int64_t row, auto, double noise) {
    if (row >= s.batch) return double{NAN};
    return first_state ? noise : 0;
  };
  op::LstmSequence layer{
      .batch = s.batch,
      .input = c.given("input", c.work(s.time * s.batch, s.inputs)),
      .weights = c.given("weights", c.work(4 * s.units, joined), weight_scale(joined)),
      .bias = c.given("bias", c.work(1, 4 * s.units)),
      .forget_bias = c.option("forget_bias") ? 0.75F : 0,
      .hidden = c.given("hidden", c.work((s.time + 1) * s.batch, s.units).dense(), first_hidden),
      .training = training};
  if (c.option("lengths")) layer.lengths = c.given("lengths", ragged_lengths(s.batch, s.time));
  if (first_state) layer.first_cell = c.given("first_cell", c.fp32(s.batch, s.units));
  layer.reserve = c.lstm_reserve(stepwise::shape_of(layer));
  return layer;
}

void training_case(OpCase& c, const Size& s) {
  const op::LstmSequence layer = layer_of(c, s, true);
  const Shape cell = c.fp32(s.batch, s.units);
  c.run(op::LstmForward{layer, c.maybe_output("last_cell", cell)});

  const std::vector<std::int32_t> lengths = ragged_lengths(s.batch, s.time);
  const auto within_length = [&](std::int64_t row, auto, double noise) {
    return layer.lengths && row / s.batch >= lengths[row % s.batch] ? 0 : noise;
  };
  c.run(op::LstmBackward{
      .layer = layer,
      .d_hidden = c.given("d_hidden", c.work(layer.input.rows, s.units).dense(), within_length),
      .d_last_cell = c.maybe_given("d_last_cell", cell),
      .d_input = c.output("d_input", c.work(layer.input.rows, s.inputs).dense()),
      .d_first_hidden = c.maybe_output("d_first_hidden", c.work(s.batch, s.units)),
      .d_first_cell = c.maybe_output("d_first_cell", cell)});

  const bool accumulate = c.option("accumulate");
  const auto sum = [&](const char* name, const Tensor& like) {
    const Shape shape = c.fp32(like.rows, like.cols);
    return accumulate ? c.given(name, shape) : c.output(name, shape);
  };
  c.run(op::LstmWeightGradient{layer, sum("d_weights", layer.weights), sum("d_bias", layer.bias),
                               accumulate});
}

TEST_P(LstmLayerOps, ThreePasses) {
  for (const Size& size : std::initializer_list<Size>{{1, 1, 1, 2, 1},
                                                      {3, 37, 5, 6, 4},
                                                      {37, 3, 7, 2, 3},
                                                      {5, 64, 128, 6, 7},
                                                      {8, 32, 32, 2, 50},
                                                      {13, 88, 24, 3, 6},
                                                      {4, 64, 64, 2, 1},
                                                      {32, 128, 128, 2, 5},
                                                      {45, 72, 136, 2, 13},
                                                      {100, 256, 64, 1, 3},
                                                      {37, 192, 8, 4, 7},
                                                      {360, 192, 8, 1, 5},
                                                      {3, 576, 8, 1, 6},
                                                      {66, 1024, 8, 1, 2},
                                                      {128, 512, 64, 1, 2}}) {
    check(size.name("LstmSequence"), size.variants, [&](OpCase& c) { training_case(c, size); });
  }
}

TEST_P(LstmLayerOps, ForwardWithoutTraining) {
  for (const Size& size : std::initializer_list<Size>{{1, 1, 1, 2, 1},
                                                      {3, 37, 5, 4, 4},
                                                      {160, 64, 128, 2, 1},
                                                      {32, 128, 128, 2, 5},
                                                      {35, 320, 8, 2, 6}}) {
    check(size.name("LstmForward"), size.variants, [&](OpCase& c) {
      const op::LstmSequence layer = layer_of(c, size, false);
      c.run(op::LstmForward{layer, c.maybe_output("last_cell", c.fp32(size.batch, size.units))});
    });
  }
}

TEST_P(LstmLayerOps, ForwardWithoutTrainingWhenTheLastSentencesEndFirst) {
  const Size size{5, 24, 9, 6, 7};
  for (const auto& lengths : {std::vector<std::int32_t>{7, 5, 5, 1, 0}, {2, 0, 4, 3, 1}}) {
    check(fmt::format("LstmForward, the first of {} words", lengths.front()), size.variants,
          [&](OpCase& c) {
            op::LstmSequence layer = layer_of(c, size, false);
            layer.lengths = c.given("ending lengths", lengths);
            c.run(op::LstmForward{layer,
                                  c.maybe_output("last_cell", c.fp32(size.batch, size.units))});
          });
  }
}

}  // namespace
}  // namespace baton::testing
