#include <fmt/format.h>

#include <array>
#include <cmath>

#include "tests/layers/harness/op_case.h"

namespace baton::testing {
namespace {

class UpdateOps : public OpTest {};
BATON_TEST_ON(UpdateOps, backends());

struct Size {
  std::int64_t rows;
  std::int64_t cols;
};

/// About every third row, the last among them, and then two unused places.
std::vector<std::int32_t> touched_rows(std::int64_t rows) {
  std::vector<std::int32_t> touched;
  for (std::int32_t row = 0; row < rows; ++row) {
    if (row == rows - 1 || below(3, noise_at(2, 0, row)) == 0) touched.push_back(row);
  }
  touched.insert(touched.end(), 2, -1);
  return touched;
}

void update_case(OpCase& c, const Size& s, Optimizer optimizer, bool table, bool skipped) {
  const Shape shape = c.fp32(s.rows, s.cols).dense();
  const auto initial = [](std::int64_t row, std::int64_t col, auto) {
    return noise_at(3, row, col);
  };
  op::Update update{
      .optimizer = optimizer,
      .master = c.given("master", shape, initial),
      .step = c.object("step", StepInputs{.learning_rate = 0.6F, .average_weight = 0.3F}),
      .state = c.object("state", TrainState{.skipped_in_a_row = skipped ? 1 : 0,
                                            .gradient_factor = 0.125F,
                                            .adam_correction = 0.7F})};
  if (c.option("weights")) {
    update.weights = c.given("weights", c.work(s.rows, s.cols).dense(), initial);
  }
  if (c.option("decay")) update.weight_decay = 0.2F;
  if (c.option("rates")) update.adam = {0.7F, 0.9F, 0.01F};
  update.average = c.maybe_given("average", shape);
  if (table) update.rows = c.given("rows", touched_rows(s.rows));
  update.gradient =
      c.given("gradient", c.fp32(table ? update.rows.cols : s.rows, s.cols).dense(), 8);
  if (optimizer == Optimizer::kAdam) {
    const auto positive = [](auto, auto, double noise) { return 0.1 * (noise + 1.1); };
    update.first_moment = c.given("first_moment", shape, 0.3);
    update.second_moment = c.given("second_moment", shape, positive);
  }
  c.run(update);
}

TEST_P(UpdateOps, Update) {
  for (const Size& s : {Size{1, 1}, Size{37, 3}, Size{64, 128}, Size{300, 512}, Size{3, 20001}}) {
    for (const Optimizer optimizer : {Optimizer::kSgd, Optimizer::kAdam}) {
      for (const bool table : {false, true}) {
        const std::string name =
            fmt::format("Update {} {}x{}{}", optimizer == Optimizer::kSgd ? "SGD" : "Adam", s.rows,
                        s.cols, table ? " by rows" : "");
        const bool small = s.rows * s.cols < 10000;
        check(name, small ? 5 : 2, [&](OpCase& c) { update_case(c, s, optimizer, table, false); });
        if (!small) continue;
        check(name + " skipped", 1, [&](OpCase& c) { update_case(c, s, optimizer, table, true); });
      }
    }
  }
}

TEST_P(UpdateOps, UpdatesTogether) {
  check("Many updates", 4, [&](OpCase& c) {
    for (const Size& s : {Size{64, 128}, Size{300, 8}, Size{37, 3}}) {
      for (int kind = 0; kind < 5; ++kind) {
        c.start_part();
        update_case(c, s, kind < 2 ? Optimizer::kAdam : Optimizer::kSgd, kind % 2 == 1, kind == 4);
      }
    }
  });
}

TEST_P(UpdateOps, AdamLeavesAloneWhatNeverHadAGradient) {
  check("Update Adam from zero moments", 1, [](OpCase& c) {
    const Shape shape = c.fp32(9, 16).dense();
    const Tensor rows = c.given("rows", {0, 2, -1});
    c.run(op::Update{.optimizer = Optimizer::kAdam,
                     .master = c.given("master", shape),
                     .gradient = c.given("gradient", c.fp32(3, 16).dense()),
                     .rows = rows,
                     .first_moment = c.given("first_moment", shape, 0),
                     .second_moment = c.given("second_moment", shape, 0),
                     .step = c.object("step", StepInputs{.learning_rate = 0.1F}),
                     .state = c.object("state", TrainState{})});
  });
}

TEST_P(UpdateOps, Draw) {
  using random::Distribution;
  for (const auto kind :
       {Distribution::kConstant, Distribution::kUniform, Distribution::kTruncatedNormal}) {
    for (const Size& s : {Size{1, 1}, Size{37, 3}, Size{20, 512}}) {
      check(fmt::format("Draw {} {}x{}", static_cast<int>(kind), s.rows, s.cols), 2,
            [&](OpCase& c) {
              c.run(op::Draw{c.output("to", c.fp32(s.rows, s.cols).dense()), kind, 0.7F, 12345,
                             c.option("far") ? 5'000'000'000 : 0});
            });
    }
  }
}

class PrepareUpdate : public BackendTest {
 protected:
  /// The state after an update whose loss-scaled gradient has this norm, given in three parts.
  TrainState prepare(TrainState state, double norm, float max_norm, bool dynamic_scale,
                     Adam adam = {}) {
    Arena arena(station().memory.get(), Station::kMemoryBytes);
    const std::array<double, 3> parts{norm * norm / 2, norm * norm / 4, norm * norm / 4};
    const Tensor squares = arena.take(DType::kF64, 1, parts.size());
    auto* on_device = static_cast<TrainState*>(arena.take_bytes(sizeof state));
    stream().copy_bytes(parts.data(), squares.data, sizeof parts);
    stream().copy_bytes(&state, on_device, sizeof state);
    stream().run(op::PrepareUpdate{squares, on_device, max_norm, dynamic_scale, adam});
    stream().copy_bytes(on_device, &state, sizeof state);
    stream().synchronize();
    return state;
  }
};
BATON_TEST_ON(PrepareUpdate, backends());

TEST_P(PrepareUpdate, ClipsOnlyAboveTheLimitAndUndoesTheLossScale) {
  EXPECT_FLOAT_EQ(prepare({}, 4, 5, false).gradient_factor, 1);
  EXPECT_FLOAT_EQ(prepare({}, 0, 5, false).gradient_factor, 1);
  EXPECT_FLOAT_EQ(prepare({}, 20, 5, false).gradient_factor, 0.25F);
  EXPECT_FLOAT_EQ(prepare({}, 20, 0, false).gradient_factor, 1);
  const TrainState scaled = prepare({.norm_sum = 3, .loss_scale = 8}, 160, 5, true);
  EXPECT_FLOAT_EQ(scaled.gradient_factor, 0.25F / 8);
  EXPECT_DOUBLE_EQ(scaled.norm_sum, 23);
}

TEST_P(PrepareUpdate, CountsAppliedUpdatesForAdam) {
  const TrainState state =
      prepare({.updates = 1, .skipped = 2, .skipped_in_a_row = 2}, 1, 5, false);
  EXPECT_EQ(state.updates, 2);
  EXPECT_EQ(state.skipped, 2);
  EXPECT_EQ(state.skipped_in_a_row, 0);
  EXPECT_NEAR(state.adam_correction, std::sqrt(1 - 0.999 * 0.999) / (1 - 0.9 * 0.9), 1e-5);
  EXPECT_FLOAT_EQ(prepare({}, 1, 5, false, {.beta1 = 0.75F, .beta2 = 0.75F}).adam_correction, 2);
}

TEST_P(PrepareUpdate, SkipsAnOverflowAndHalvesADynamicScale) {
  const TrainState before{.norm_sum = 3, .updates = 7, .updates_at_scale = 9, .loss_scale = 64};
  for (const double norm : {HUGE_VAL, double{NAN}}) {
    const TrainState state = prepare(before, norm, 5, true);
    EXPECT_EQ(state.skipped, 1);
    EXPECT_EQ(state.skipped_in_a_row, 1);
    EXPECT_EQ(state.updates, 7);
    EXPECT_EQ(state.norm_sum, 3);
    EXPECT_EQ(state.updates_at_scale, 0);
    EXPECT_EQ(state.loss_scale, 32);
    EXPECT_EQ(prepare(before, norm, 5, false).loss_scale, 64);
    EXPECT_EQ(prepare({.loss_scale = 1}, norm, 5, true).loss_scale, 1);
  }
}

TEST_P(PrepareUpdate, DoublesADynamicScaleAfterACalmStretch) {
  TrainState state{.updates_at_scale = kUpdatesBeforeScaleGrows - 2, .loss_scale = 64};
  state = prepare(state, 64, 5, true);
  EXPECT_EQ(state.loss_scale, 64);
  EXPECT_EQ(prepare(state, 64, 5, false).loss_scale, 64);
  const TrainState grown = prepare(state, 64, 5, true);
  EXPECT_EQ(grown.loss_scale, 128);
  EXPECT_EQ(grown.updates_at_scale, 0);
  // This update's gradient was still computed at the old scale.
  EXPECT_FLOAT_EQ(grown.gradient_factor, 1.0F / 64);
  state.loss_scale = kMaxLossScale;
  EXPECT_EQ(prepare(state, 64, 5, true).loss_scale, kMaxLossScale);
}

}  // namespace
}  // namespace baton::testing
