// A width that is padded inside gives the same model, at its true size.

#include "layers/model/padding.h"

#include <gtest/gtest.h>

#include "parallel/planner/profiling/workload.h"
#include "tests/layers/reference/reference_device.h"
#include "tests/parallel/mock_gpu.h"
#include "tests/parallel/training.h"

namespace baton::parallel::fixtures {
namespace {

Model with_width(const std::string& preset, int units) {
  ModelConfig config = small_config(preset);
  config.units = units;
  config.init_weight = 0.1F;
  return Model(config);
}

TEST(Padding, IsForHalfPrecisionAtWidthsThatMissTheFastKernels) {
  const auto width = [](int units, DType work = DType::kBF16) {
    const Model model = with_width("iwslt15", units);
    return padded_for(model, work).config().units;
  };
  EXPECT_EQ(width(100), 128);
  EXPECT_EQ(width(500, DType::kF16), 512);
  EXPECT_EQ(width(1000), 1024);
  for (const int units : {32, 512, 1030}) EXPECT_EQ(width(units), units);
  EXPECT_EQ(width(500, DType::kF32), 500);
}

TEST(Padding, ChangesNeitherLossesNorWeightsAndStaysZero) {
  ModelConfig gru = regularised(small_config("iwslt15"), true);
  gru.unit_type = UnitType::kGru;
  gru.encoder_layers = 4;
  gru.join_directions = true;
  gru.recurrent_dropout = 0.2F;
  for (const ModelConfig& config :
       {small_config("tutorial"), small_config("iwslt15"), small_config("gnmt"), gru}) {
    const Model model(config);
    const Model& padded = model.with_units(config.units + 5);
    Recipe recipe{.steps = 4};
    const Outcome expected = train(model, single_plan(model), recipe);

    const Snapshot start{resized(initial_weights(model, recipe.options.seed), model, padded)};
    recipe.start = &start;
    Outcome actual = train(padded, dealt_plan(padded, 2, 2, 2), recipe);
    const Snapshot wide = actual.snapshot;
    actual.snapshot.weights = resized(wide.weights, padded, model);
    expect_same(actual, expected, 1e-4);
    Snapshot again = wide;
    again.weights = resized(actual.snapshot.weights, model, padded);
    expect_same(again, wide, 0);
  }
}

/// Only the traffic shows that there is padding.
void expect_true_sizes_outside(Recipe recipe, double tolerance) {
  const Model model = with_width("iwslt15", 100);
  const Plan plan = balanced(model, Strategy::kPipeline, 2);
  recipe.options = with_adamw(recipe.options);
  recipe.options.precision = DType::kBF16;
  recipe.steps = 1;
  const Outcome first = train(model, plan, recipe);
  EXPECT_EQ(first.snapshot.first_moments.front().cols, 100);

  Recipe unpadded = recipe;
  unpadded.options.pad_units = false;
  const Outcome plain = train(model, plan, unpadded);
  EXPECT_GT(first.totals[0].exchanged_bytes, plain.totals[0].exchanged_bytes);
  EXPECT_NEAR(first.totals[0].loss / plain.totals[0].loss, 1, tolerance);

  recipe.first_step = unpadded.first_step = 1;
  recipe.start = unpadded.start = &first.snapshot;
  const Outcome resumed = train(model, single_plan(model), recipe);
  const Outcome expected = train(model, single_plan(model), unpadded);
  EXPECT_NEAR(resumed.totals[0].loss / expected.totals[0].loss, 1, tolerance);
  EXPECT_NEAR(resumed.totals[0].gradient_norm / expected.totals[0].gradient_norm, 1, 3 * tolerance);
}

TEST(Padding, IsHiddenByTheExecutor) {
  Recipe recipe;
  recipe.job.make_device = [](int /*rank*/) {
    return std::make_unique<MockGpu>(reference::make_device());
  };
  expect_true_sizes_outside(recipe, 1e-6);
}

TEST(Padding, IsLeftOutOfASnapshotThatIsTakenInTheBackground) {
  const Model model = with_width("tutorial", 100);
  Recipe recipe;
  recipe.options.precision = DType::kBF16;
  recipe.job.make_device = [](int /*rank*/) {
    return std::make_unique<MockGpu>(reference::make_device());
  };
  run_job(recipe.job, [&](Rank& rank) {
    Executor executor(rank, model, single_plan(model), recipe.options);
    expect_same(executor.start_snapshot().get(), {initial_weights(model, recipe.options.seed)}, 0);
    EXPECT_TRUE(executor.resident_weights().empty());
  });
}

TEST(Padding, cuda_IsHiddenByTheExecutor) {
  if (const GpuCensus gpus = find_gpus(); gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  Recipe recipe;
  recipe.job.device = DeviceKind::kCuda;
  expect_true_sizes_outside(recipe, 0.01);
}

TEST(Padding, IsWhatThePlannerTimesButNotWhatAProfileNames) {
  const Model model = with_width("iwslt15", 100);
  const Workload padded(model, {.precision = DType::kBF16});
  const Workload plain(model, {.precision = DType::kBF16, .pad_units = false});
  EXPECT_EQ(padded.model.config().units, 128);
  EXPECT_EQ(plain.model.config().units, 100);
  EXPECT_EQ(padded.subject(), plain.subject());
}

}  // namespace
}  // namespace baton::parallel::fixtures
