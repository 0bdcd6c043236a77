// Slices of time, free placement and a split softmax never change the result.

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "parallel/plan/program.h"
#include "tests/layers/reference/reference_device.h"
#include "tests/parallel/mock_gpu.h"
#include "tests/parallel/training.h"

namespace baton::parallel::fixtures {
namespace {

constexpr double kTolerance = 1e-4;
/// More than any sentence has positions.
constexpr int kManySlices = 9;

ModelConfig family(const std::string& name) {
  const bool gnmt = name.starts_with("gnmt");
  ModelConfig config = small_config(gnmt ? "gnmt" : name == "tutorial" ? name : "iwslt15");
  if (name == "gnmt_lagged") config.architecture = Architecture::kGnmt;
  if (name == "deep_bi") {
    config.encoder_layers = config.decoder_layers = 4;
    config.residual = true;
    config.attention = AttentionType::kBahdanau;
    config.output_attention = false;
  } else if (name == "uneven_depths") {
    config.encoder = EncoderType::kUni;
    config.encoder_layers = 3;
    config.decoder_layers = 1;
    config.attention = AttentionType::kLuong;
    config.residual = true;
  } else if (name == "plain_bi") {
    config.attention = AttentionType::kNone;
    config.residual = true;
  } else if (name.ends_with("gru")) {
    config.unit_type = UnitType::kGru;
    config.attention_heads = 4;
    config.recurrent_dropout = gnmt ? 0.2F : 0;
  } else if (name == "joined_layer_norm") {
    config.unit_type = UnitType::kLayerNormLstm;
    config.encoder_layers = 4;
    config.join_directions = true;
    config.attention_heads = 2;
  } else if (name == "consistent") {
    config.recurrent_dropout = 0.2F;
    config.consistency_weight = 5;
  }
  return config;
}

void expect_like_one_device(const Model& model, const std::vector<Plan>& plans, Recipe recipe) {
  const JobOptions job = std::exchange(recipe.job, Recipe().job);
  const Outcome expected = train(model, single_plan(model), recipe);
  recipe.job = job;
  for (const Plan& plan : plans) {
    SCOPED_TRACE(to_json(plan, model));
    expect_same(train(model, plan, recipe), expected, kTolerance);
  }
}

/// Two replicas of the first stage, with a sharded update.
Plan hybrid(const Model& model, int time_slices, int softmax_shards) {
  Plan plan = dealt_plan(model, 2, time_slices, softmax_shards);
  plan.stages[0].replicas = 2;
  plan.micro_batches = 4;
  plan.sharded_update = true;
  plan.bucket_bytes = 10000;
  return plan;
}

class WavefrontTest : public ::testing::TestWithParam<std::string> {
 protected:
  const Model model_{family(GetParam())};
};

TEST_P(WavefrontTest, GivesTheResultOfOneDevice) {
  std::mt19937 random(GetParam().size());
  expect_like_one_device(model_,
                         {dealt_plan(model_, 2, 3, 1), dealt_plan(model_, 3, kManySlices, 2),
                          dealt_plan(model_, 4, 2, 3), random_wavefront(model_, 4, random),
                          random_wavefront(model_, 5, random)},
                         {.steps = 5});
}

INSTANTIATE_TEST_SUITE_P(Families, WavefrontTest,
                         ::testing::Values("tutorial", "iwslt15", "gnmt", "gnmt_lagged", "deep_bi",
                                           "uneven_depths", "plain_bi", "gru", "gnmt_gru",
                                           "joined_layer_norm", "consistent"),
                         [](const auto& name) { return name.param; });

TEST(Wavefront, RelayedSequencesGiveTheResultOfOneDevice) {
  for (const char* name : {"gnmt", "gnmt_lagged"}) {
    SCOPED_TRACE(name);
    const Model model(family(name));
    std::vector plans{dealt_plan(model, 4, 3, 1), dealt_plan(model, 3, kManySlices, 2),
                      dealt_plan(model, 4, 2, 1)};
    plans.back().stages[1].replicas = plans.back().micro_batches = 2;
    for (Plan& plan : plans) plan.relay = true;
    expect_like_one_device(model, plans, {.steps = 5});
  }
}

void expect_other_cells_like_one(DeviceKind device) {
  Recipe recipe{.steps = 5};
  recipe.job.device = device;
  for (const char* name : {"gnmt_gru", "joined_layer_norm", "consistent"}) {
    SCOPED_TRACE(name);
    const Model model(regularised(family(name), false));
    const Outcome expected = train(model, single_plan(model), recipe);
    for (const Plan& plan : {balanced(model, Strategy::kData, 3),
                             balanced(model, Strategy::kPipeline, 3), hybrid(model, 3, 2)}) {
      SCOPED_TRACE(to_json(plan, model));
      expect_same(train(model, plan, recipe), expected, kTolerance);
    }
  }
}

TEST(OtherCellsAndLosses, GiveTheResultOfOneDeviceUnderDataAndPipelinePlans) {
  expect_other_cells_like_one(DeviceKind::kCpu);
}

TEST(OtherCellsAndLosses, cuda_GiveTheResultOfOneGpu) {
  if (const GpuCensus gpus = find_gpus(); gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  expect_other_cells_like_one(DeviceKind::kCuda);
}

/// Adam's first updates magnify rounding, so plans are compared from a state with some history.
Snapshot warm_up(const Model& model, const TrainingOptions& options) {
  return train(model, single_plan(model), {.options = options, .steps = 5}).snapshot;
}

TEST(Wavefront, SplitsTiedTablesWithSmoothingAndAdamW) {
  std::mt19937 random(1);
  for (const bool shared : {false, true}) {
    const Model model(regularised(family("iwslt15"), shared));
    const TrainingOptions options = with_adamw(Recipe().options);
    const Snapshot start = warm_up(model, options);
    expect_like_one_device(
        model,
        {dealt_plan(model, 3, 4, 3), hybrid(model, 1, 2), random_wavefront(model, 4, random)},
        {.options = options, .first_step = 5, .steps = 5, .start = &start});
  }
}

TEST(Wavefront, AShardHoldsOnlyItsRows) {
  const Model whole(regularised(family("tutorial"), true));
  const Model& split = whole.with_softmax_shards(3);
  const Plan plan = with_slices_and_shards(balanced(whole, Strategy::kPipeline, 3), whole, 2, 3);
  std::vector<std::int64_t> rows(3);
  for (const Bucket& bucket : make_buckets(plan, split)) {
    ASSERT_FALSE(bucket.exchanged());
    for (const Bucket::Member& member : bucket.members) {
      const ParameterSpec& spec = split.parameters()[member.id];
      if (spec.name == "embedding/shared") rows[bucket.holders.front()] += spec.rows;
    }
  }
  EXPECT_EQ(rows, (std::vector<std::int64_t>{18, 18, 17}));
}

TEST(Wavefront, ASnapshotMovesBetweenChainsAndWavefronts) {
  const Model model(regularised(family("tutorial"), false));
  Recipe recipe{.options = with_adamw(Recipe().options), .first_step = 5, .steps = 8};
  Snapshot state = warm_up(model, recipe.options);
  recipe.start = &state;
  const Outcome expected = train(model, single_plan(model), recipe);

  Outcome moved;
  recipe.steps = 2;
  for (const Plan& plan : {dealt_plan(model, 3, 3, 3), balanced(model, Strategy::kPipeline, 2),
                           hybrid(model, 2, 2), single_plan(model)}) {
    Outcome part = train(model, plan, recipe);
    std::ranges::copy(part.totals, std::back_inserter(moved.totals));
    moved.snapshot = state = std::move(part.snapshot);
    recipe.first_step += recipe.steps;
  }
  expect_same(moved, expected, kTolerance);
}

/// The reference keeps its gates to itself, as cuDNN does, so weight gradients go slice by slice.
TEST(Wavefront, RunsOnADeviceWithoutSeparateGates) {
  const Model model(family("tutorial"));
  Recipe recipe{.steps = 2};
  recipe.job.make_device = [](int /*rank*/) {
    return std::make_unique<MockGpu>(reference::make_device());
  };
  expect_like_one_device(model, {dealt_plan(model, 2, 3, 2)}, recipe);
}

TEST(Wavefront, OffersTheFusedLoopOneSliceAtATime) {
  const Model model(family("iwslt15"));
  Recipe recipe{.steps = 1};
  recipe.job.make_device = [](int /*rank*/) {
    auto gpu = std::make_unique<MockGpu>(make_cpu_device(1));
    gpu->fuses_loops = true;
    return gpu;
  };
  int loops = 0;
  recipe.before_step = [&](Rank& rank, int /*step*/) {
    if (const auto* gpu = dynamic_cast<MockGpu*>(&rank.device)) loops = gpu->fused_loops;
  };
  // Of seven positions in four slices, the first slice has only one, and runs unfused.
  expect_like_one_device(model, {dealt_plan(model, 1, 4, 1)}, recipe);
  EXPECT_EQ(loops, 3);
}

/// Shapes come round every five steps, so the last five run from graphs.
void expect_graphs_like_the_cpu(const JobOptions& job) {
  const Model gnmt(family("gnmt"));
  const Recipe recipe{.job = job, .steps = 10, .steps_per_totals = 5};
  Plan relaying = dealt_plan(gnmt, 4, 3, 1);
  relaying.relay = true;
  expect_like_one_device(gnmt, {dealt_plan(gnmt, 4, 3, 3), relaying}, recipe);
  const Model tied(regularised(family("iwslt15"), true));
  expect_like_one_device(tied, {hybrid(tied, kManySlices, 2)}, recipe);
  ModelConfig config = family("gru");
  config.consistency_weight = 5;
  const Model twice(config);
  expect_like_one_device(twice, {dealt_plan(twice, 2, 3, 2)}, recipe);
}

TEST(Wavefront, RunsOnMockGpusWithGraphs) {
  JobOptions job = Recipe().job;
  job.make_device = [](int /*rank*/) { return std::make_unique<MockGpu>(make_cpu_device(1)); };
  expect_graphs_like_the_cpu(job);
}

TEST(Wavefront, cuda_RunsOnAGpuWithGraphs) {
  if (const GpuCensus gpus = find_gpus(); gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  JobOptions job = Recipe().job;
  job.device = DeviceKind::kCuda;
  expect_graphs_like_the_cpu(job);
}

/// At 64 units in bf16, slices reach the kernels that keep their weights on the chip.
TEST(Wavefront, cuda_FusedKernelsFollowOneDevice) {
  if (const GpuCensus gpus = find_gpus(); gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  for (const auto& [units, heads] : {std::pair(64, 1), std::pair(192, 1), std::pair(128, 2)}) {
    ModelConfig config = family("iwslt15");
    config.encoder = EncoderType::kUni;
    config.units = units;
    config.attention_heads = heads;
    config.init_weight = 0.1F;
    const Model model(config);
    Recipe recipe{.steps = 3};
    recipe.job.device = DeviceKind::kCuda;
    recipe.options.precision = DType::kBF16;
    const Outcome expected = train(model, single_plan(model), recipe);
    for (const Plan& plan : {dealt_plan(model, 2, 3, 2), balanced(model, Strategy::kData, 2),
                             balanced(model, Strategy::kPipeline, 2)}) {
      SCOPED_TRACE(to_json(plan, model));
      const Outcome shared = train(model, plan, recipe);
      for (int step = 0; step < recipe.steps; ++step) {
        const StepTotals& want = expected.totals[step];
        const StepTotals& got = shared.totals[step];
        EXPECT_NEAR(got.loss, want.loss, 0.01 * want.loss);
        EXPECT_NEAR(got.gradient_norm, want.gradient_norm, 0.03 * want.gradient_norm);
      }
    }
  }
}

}  // namespace
}  // namespace baton::parallel::fixtures
