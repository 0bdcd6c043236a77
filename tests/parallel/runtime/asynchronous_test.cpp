// The executor on devices that run beside the host: real GPUs, and a mock of one.

#include <gtest/gtest.h>

#include "tests/layers/reference/reference_device.h"
#include "tests/parallel/mock_gpu.h"
#include "tests/parallel/training.h"

namespace baton::parallel::fixtures {
namespace {

Recipe on_mock_gpus(DType precision = DType::kF32) {
  Recipe recipe;
  recipe.options.precision = precision;
  recipe.job.make_device = [precision](int /*rank*/) {
    // Only the reference computes in 16 bits on the host.
    return std::make_unique<MockGpu>(precision == DType::kF32 ? make_cpu_device(1)
                                                              : reference::make_device());
  };
  return recipe;
}

MockGpu& mock_of(Rank& rank) {
  return dynamic_cast<MockGpu&>(rank.device);
}

std::vector<Plan> parallel_plans(const Model& model) {
  Plan sharded = balanced(model, Strategy::kData, 3);
  sharded.sharded_update = true;
  sharded.bucket_bytes = 10000;
  return {balanced(model, Strategy::kData, 2), sharded,
          balanced_plan(model, kLimits, Strategy::kPipeline, 2, 5, Schedule::k1F1B),
          balanced_plan(model, kLimits, Strategy::kHybrid, 4, 6, Schedule::kDeferred)};
}

/// The parameters are "mock", "cuda" or "cuda_partitions", and a preset.
class AsynchronousTest : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (kind_ == "mock") return;
    if (const GpuCensus gpus = find_gpus(); gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  }

  Recipe recipe_for(DType precision) const {
    if (kind_ == "mock") return on_mock_gpus(precision);
    Recipe recipe;
    recipe.options.precision = precision;
    recipe.job.device = DeviceKind::kCuda;
    if (kind_ == "cuda_partitions") recipe.job.gpu_partitions = 4;
    return recipe;
  }

  const std::string kind_ = std::get<0>(GetParam());
  const Model model_{small_config(std::get<1>(GetParam()))};
};

TEST_P(AsynchronousTest, GraphsGiveTheBitsOfDirectCalls) {
  // Shapes change at every step, and the host runs ahead for as long as it can.
  Recipe recipe = recipe_for(kind_ == "mock" ? DType::kF32 : DType::kBF16);
  recipe.options.optimizer = Optimizer::kAdam;
  recipe.steps_per_totals = recipe.steps;
  for (const Plan& plan :
       {single_plan(model_), single_plan(model_, 2), parallel_plans(model_)[3]}) {
    SCOPED_TRACE(describe(plan, model_));
    recipe.options.graphs = false;
    const Outcome direct = train(model_, plan, recipe);
    recipe.options.graphs = true;
    expect_same(train(model_, plan, recipe), direct, 0);
  }
}

TEST_P(AsynchronousTest, PlansMatchOneDeviceAndTheCpu) {
  Recipe recipe = recipe_for(DType::kF32);
  recipe.steps_per_totals = 10;
  const Outcome expected = train(model_, single_plan(model_), recipe);
  expect_same(expected, train(model_, single_plan(model_), {.steps_per_totals = 10}), 1e-4);
  for (const Plan& plan : parallel_plans(model_)) {
    SCOPED_TRACE(describe(plan, model_));
    expect_same(train(model_, plan, recipe), expected, 1e-4);
  }
}

TEST_P(AsynchronousTest, SixteenBitsFollowFp32) {
  constexpr int kSteps = 3;
  const Outcome exact = train(model_, single_plan(model_), {.steps = kSteps});
  std::vector plans{single_plan(model_), parallel_plans(model_)[1]};
  plans.back().half_exchange = true;
  for (const DType precision : {DType::kBF16, DType::kF16}) {
    Recipe recipe = recipe_for(precision);
    recipe.steps = kSteps;
    for (const Plan& plan : plans) {
      SCOPED_TRACE(name_of(precision) + (", " + describe(plan, model_)));
      const Outcome outcome = train(model_, plan, recipe);
      EXPECT_EQ(outcome.snapshot.updates, kSteps);
      EXPECT_EQ(outcome.snapshot.loss_scale, precision == DType::kF16 ? kInitialLossScale : 0);
      for (int step = 0; step < kSteps; ++step) {
        const StepTotals& want = exact.totals[step];
        EXPECT_NEAR(outcome.totals[step].loss, want.loss, 0.01 * want.loss);
        EXPECT_NEAR(outcome.totals[step].gradient_norm, want.gradient_norm,
                    0.03 * want.gradient_norm);
      }
    }
  }
}

TEST_P(AsynchronousTest, ShardedMastersResumeExactly) {
  const Plan plan = parallel_plans(model_)[1];
  Recipe recipe = recipe_for(DType::kF16);
  recipe.options.optimizer = Optimizer::kAdam;
  recipe.steps = 3;
  const Snapshot expected = train(model_, plan, recipe).snapshot;
  recipe.steps = 2;
  const Snapshot saved = train(model_, plan, recipe).snapshot;
  recipe.start = &saved;
  recipe.steps = 0;
  expect_same(train(model_, single_plan(model_), recipe).snapshot, saved, 0);
  recipe.first_step = 2;
  recipe.steps = 1;
  expect_same(train(model_, plan, recipe).snapshot, expected, 0);
}

INSTANTIATE_TEST_SUITE_P(Devices, AsynchronousTest,
                         ::testing::Combine(::testing::Values("mock", "cuda", "cuda_partitions"),
                                            ::testing::ValuesIn(kPresets)),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + std::get<1>(test.param);
                         });

class MockGpuTest : public ::testing::Test {
 protected:
  const Model model_{small_config("iwslt15")};
  Recipe recipe_ = on_mock_gpus();
};

TEST_F(MockGpuTest, AShapeRunsDirectlyOnceAndIsThenOneLaunch) {
  run_job(recipe_.job, [&](Rank& rank) {
    Executor executor(rank, model_, single_plan(model_, 2), recipe_.options);
    const MockGpu& gpu = mock_of(rank);
    const auto counts_after = [&](int step) {
      const int before = gpu.direct_operations;
      executor.step(Batch(model_.config(), step).pairs(), step, 0.1F);
      return std::tuple(gpu.direct_operations > before, gpu.captures.load(), gpu.launches.load());
    };
    EXPECT_EQ(counts_after(0), std::tuple(true, 0, 0));
    EXPECT_EQ(counts_after(5), std::tuple(false, 1, 1));
    EXPECT_EQ(counts_after(10), std::tuple(false, 1, 2));
  });
}

TEST_F(MockGpuTest, TheShapeUsedLongestAgoMakesRoom) {
  recipe_.options.recorded_shapes = 2;
  run_job(recipe_.job, [&](Rank& rank) {
    Executor executor(rank, model_, single_plan(model_), recipe_.options);
    const auto captures_after = [&](std::initializer_list<int> shapes) {
      for (const int shape : shapes) executor.step(Batch(model_.config(), shape).pairs(), 0, 0.1F);
      return mock_of(rank).captures.load();
    };
    EXPECT_EQ(captures_after({0, 0, 1, 1, 0, 2, 2}), 3);
    EXPECT_EQ(captures_after({0, 2, 1}), 3);
    EXPECT_EQ(captures_after({1}), 4);
    EXPECT_EQ(mock_of(rank).live_graphs, 2);
  });
}

TEST_F(MockGpuTest, StepsNeitherAllocateNorDrainAStream) {
  recipe_.steps_per_totals = recipe_.steps + 1;
  std::vector plans = parallel_plans(model_);
  plans.push_back(single_plan(model_));
  for (const Plan& plan : plans) {
    std::vector<std::pair<int, int>> at_start(plan.ranks());
    recipe_.before_step = [&](Rank& rank, int step) {
      const MockGpu& gpu = mock_of(rank);
      const std::pair<int, int> now(gpu.allocations, gpu.stream_synchronizations);
      if (step == 0) at_start[rank.index] = now;
      EXPECT_EQ(now, at_start[rank.index]);
    };
    train(model_, plan, recipe_);
  }
}

TEST_F(MockGpuTest, OnlyThreeOrMorePartitionsDoWithoutSideStreams) {
  // The job always has four ranks, since it is the plan's that count.
  const auto has_side_streams = [&](bool partition, const Plan& plan) {
    recipe_.job.ranks = 4;
    recipe_.job.make_device = [partition](int /*rank*/) {
      return std::make_unique<MockGpu>(make_cpu_device(1), partition);
    };
    int streams = 0;
    run_job(recipe_.job, [&](Rank& rank) {
      const Executor executor(rank, model_, plan, recipe_.options);
      if (rank.index == 0) streams = mock_of(rank).background_streams;
    });
    return streams > 0;
  };
  EXPECT_TRUE(has_side_streams(true, single_plan(model_)));
  EXPECT_TRUE(has_side_streams(true, balanced(model_, Strategy::kData, 2)));
  EXPECT_FALSE(has_side_streams(true, balanced(model_, Strategy::kData, 3)));
  EXPECT_TRUE(has_side_streams(false, balanced(model_, Strategy::kData, 4)));
}

TEST_F(MockGpuTest, AnOverflowOnOneRankMakesAllSkip) {
  recipe_.options.optimizer = Optimizer::kAdam;
  for (const Plan& plan : parallel_plans(model_)) {
    SCOPED_TRACE(describe(plan, model_));
    Recipe recipe = recipe_;
    recipe.steps = 6;
    const Snapshot before = train(model_, plan, recipe).snapshot;
    recipe.before_step = [](Rank& rank, int step) {
      if (rank.index == 0 && (step == 6 || step == 7)) mock_of(rank).overflow = true;
    };
    recipe.steps = 8;
    expect_same(train(model_, plan, recipe).snapshot, before, 0);

    // A rank that had not skipped would show in the steps that follow.
    recipe.steps = 10;
    const Outcome outcome = train(model_, plan, recipe);
    EXPECT_EQ(outcome.totals[7].skipped, 1);
    EXPECT_EQ(outcome.totals[7].skipped_in_a_row, 2);
    EXPECT_EQ(outcome.totals[8].skipped_in_a_row, 0);
    recipe.start = &before;
    recipe.first_step = 8;
    recipe.steps = 2;
    expect_same(outcome.snapshot, train(model_, plan, recipe).snapshot, 0);
  }
}

TEST_F(MockGpuTest, AnOverflowHalvesTheLossScaleOfFp16) {
  Recipe recipe = on_mock_gpus(DType::kF16);
  recipe.steps = 3;
  recipe.before_step = [](Rank& rank, int step) {
    if (rank.index == 1 && step == 1) mock_of(rank).overflow = true;
  };
  const Outcome outcome = train(model_, balanced(model_, Strategy::kData, 2), recipe);
  EXPECT_EQ(outcome.totals[0].loss_scale, kInitialLossScale);
  EXPECT_EQ(outcome.totals[1].loss_scale, kInitialLossScale / 2);
  EXPECT_EQ(outcome.snapshot.updates, 2);
  EXPECT_EQ(outcome.snapshot.updates_at_scale, 1);
}

}  // namespace
}  // namespace baton::parallel::fixtures
