// A plan changes the speed, and never the result.

#include <gtest/gtest.h>

#include "tests/parallel/mock_gpu.h"
#include "tests/parallel/training.h"

namespace baton::parallel::fixtures {
namespace {

constexpr double kTolerance = 1e-4;

/// Adam's first updates divide each gradient by its own size, which magnifies the rounding of those
/// that nearly cancel. So plans are compared from a common start at which it has some history.
class WarmAdam {
 public:
  explicit WarmAdam(const Model& model, const TrainingOptions& options = Recipe().options) {
    recipe.options = options;
    recipe.options.optimizer = Optimizer::kAdam;
    start_ = train(model, single_plan(model), {.options = recipe.options, .steps = 5}).snapshot;
    recipe.first_step = 5;
    recipe.start = &start_;
  }
  WarmAdam(const WarmAdam&) = delete;
  WarmAdam& operator=(const WarmAdam&) = delete;

  Recipe recipe;

 private:
  Snapshot start_;
};

Plan sharded(Plan plan) {
  plan.sharded_update = true;
  plan.bucket_bytes = 10000;
  return plan;
}

void expect_like_one_device(const Model& model, const std::vector<Plan>& plans,
                            const Recipe& recipe = {}, double tolerance = kTolerance) {
  const Outcome expected = train(model, single_plan(model), recipe);
  for (const Plan& plan : plans) {
    SCOPED_TRACE(describe(plan, model));
    expect_same(train(model, plan, recipe), expected, tolerance);
  }
}

class EquivalenceTest : public ::testing::TestWithParam<std::string> {
 protected:
  std::vector<Plan> each_schedule(Strategy strategy, std::initializer_list<int> rank_counts) const {
    std::vector<Plan> plans;
    for (const int ranks : rank_counts) {
      for (const Schedule schedule : kSchedules) {
        plans.push_back(balanced(model_, strategy, ranks, schedule));
      }
    }
    return plans;
  }

  const Model model_{small_config(GetParam())};
};

TEST_P(EquivalenceTest, Accumulation) {
  expect_like_one_device(model_, {single_plan(model_, 2), single_plan(model_, 5)});
}

TEST_P(EquivalenceTest, DataParallel) {
  std::vector<Plan> plans;
  for (const int ranks : {2, 3, 4}) {
    plans.push_back(balanced(model_, Strategy::kData, ranks));
    plans.push_back({{{model_.all_blocks(), ranks}}, 2 * ranks, Schedule::kDeferred});
    plans.back().bucket_bytes = 1;
  }
  expect_like_one_device(model_, plans);
}

TEST_P(EquivalenceTest, Pipeline) {
  expect_like_one_device(model_, each_schedule(Strategy::kPipeline, {2, 3, 4}));
}

TEST_P(EquivalenceTest, Hybrid) {
  expect_like_one_device(model_, each_schedule(Strategy::kHybrid, {3, 4}));
}

TEST_P(EquivalenceTest, ACutAfterEveryBlock) {
  Plan plan{.micro_batches = 3, .schedule = Schedule::kDeferred};
  for (int b = 0; b < model_.block_count(); ++b) plan.stages.push_back({{b, b + 1}});
  expect_like_one_device(model_, {plan});
}

TEST_P(EquivalenceTest, AdamWithAndWithoutShards) {
  const Plan data = balanced(model_, Strategy::kData, 3);
  const Plan hybrid = balanced(model_, Strategy::kHybrid, 4, Schedule::kDeferred);
  expect_like_one_device(model_, {data, sharded(data), hybrid, sharded(hybrid)},
                         WarmAdam(model_).recipe);
}

TEST_P(EquivalenceTest, AVocabularySharedByTwoStages) {
  ModelConfig config = model_.config();
  config.share_vocabulary = true;
  config.target_vocabulary = config.source_vocabulary;
  const Model model(config);
  const int end = model.block_count();
  expect_like_one_device(model,
                         {{{{{0, 2}}, {{2, end}}}, 4},
                          sharded({{{{0, 1}, 2}, {{1, 2}}, {{2, end}, 2}}, 4, Schedule::kDeferred}),
                          balanced(model, Strategy::kData, 2)},
                         WarmAdam(model).recipe);
}

TEST_P(EquivalenceTest, TiedWeightsAllDropoutsSmoothingAdamWAndAnAverage) {
  std::mt19937 random(GetParam().size());
  for (const bool shared : {false, true}) {
    const Model model(regularised(model_.config(), shared));
    std::vector plans{single_plan(model, 3),
                      balanced(model, Strategy::kData, 2),
                      sharded(balanced(model, Strategy::kData, 3)),
                      balanced(model, Strategy::kPipeline, 4, Schedule::kDeferred),
                      sharded(balanced(model, Strategy::kPipeline, 3)),
                      sharded(balanced(model, Strategy::kHybrid, 4))};
    for (int i = 0; i < 4; ++i) plans.push_back(random_plan(model, 6, random));
    WarmAdam adam(model, with_adamw(Recipe().options));
    adam.recipe.steps = 10;
    expect_like_one_device(model, plans, adam.recipe);
  }
}

TEST_P(EquivalenceTest, SgdWithDecayAndAnAverageOverSparseTables) {
  ModelConfig config = model_.config();
  config.word_dropout = 0.3F;
  config.pretrained_source = true;
  const Model model(config);
  Recipe recipe{.steps = 10};
  recipe.options.weight_decay = 0.01F;
  recipe.options.moving_average = 0.9;
  expect_like_one_device(
      model, {sharded(balanced(model, Strategy::kData, 2)), balanced(model, Strategy::kHybrid, 3)},
      recipe);
}

TEST_P(EquivalenceTest, AnAverageResumesExactly) {
  const Model model(regularised(model_.config(), true));
  const Plan plan = sharded(balanced(model, Strategy::kHybrid, 3));
  Recipe recipe{.options = with_adamw(Recipe().options), .steps = 8};
  const Snapshot expected = train(model, plan, recipe).snapshot;
  ASSERT_EQ(expected.averages.size(), expected.weights.size());
  recipe.steps = 4;
  const Snapshot saved = train(model, plan, recipe).snapshot;
  recipe.first_step = 4;
  recipe.start = &saved;
  expect_same(train(model, plan, recipe).snapshot, expected, 0);
}

TEST_P(EquivalenceTest, PretrainedTablesWithFewOrNoTouchedRows) {
  ModelConfig config = model_.config();
  config.pretrained_source = config.pretrained_target = true;
  const Model model(config);
  expect_like_one_device(model, {balanced(model, Strategy::kData, 2)}, WarmAdam(model).recipe);
}

TEST_P(EquivalenceTest, HalfExchangeDiffersByItsRoundingOnly) {
  std::vector plans{balanced(model_, Strategy::kData, 2),
                    sharded(balanced(model_, Strategy::kData, 3))};
  for (Plan& plan : plans) plan.half_exchange = true;
  // A bf16 is rounded by up to 2^-8 of its size, once for each term of a sum and for each addition.
  expect_like_one_device(model_, plans, {.steps = 2}, 5 * 0x1p-8);
}

TEST_P(EquivalenceTest, RandomPlans) {
  std::mt19937 random(GetParam().size());
  std::vector<Plan> plans(12);
  for (Plan& plan : plans) plan = random_plan(model_, 6, random);
  expect_like_one_device(model_, plans, {.steps = 5});
}

TEST_P(EquivalenceTest, RanksBeyondThePlanStandBy) {
  Recipe spare{.steps = 5};
  const Outcome expected = train(model_, single_plan(model_), spare);
  spare.job.ranks = 3;
  expect_same(train(model_, single_plan(model_), spare), expected, 0);
  expect_same(train(model_, balanced(model_, Strategy::kPipeline, 2), spare), expected, kTolerance);
}

TEST_P(EquivalenceTest, ASnapshotGoesOnUnderAnyOtherPlan) {
  const std::vector plans{single_plan(model_), sharded(balanced(model_, Strategy::kData, 3)),
                          balanced(model_, Strategy::kPipeline, 2),
                          sharded(balanced(model_, Strategy::kHybrid, 4))};
  WarmAdam adam(model_);
  Recipe& recipe = adam.recipe;
  recipe.steps = 6;
  Outcome expected = train(model_, plans[0], recipe);
  expected.totals.erase(expected.totals.begin(), expected.totals.begin() + 3);
  recipe.steps = 3;
  for (const Plan& before : plans) {
    const Snapshot saved = train(model_, before, recipe).snapshot;
    Recipe resumed = recipe;
    resumed.first_step += 3;
    resumed.start = &saved;
    for (const Plan& after : plans) {
      SCOPED_TRACE(describe(before, model_) + ", then " + describe(after, model_));
      expect_same(train(model_, after, resumed), expected, kTolerance);
    }
  }
}

TEST_P(EquivalenceTest, ResumingUnderTheSamePlanIsExact) {
  for (const Plan& plan : {single_plan(model_), sharded(balanced(model_, Strategy::kHybrid, 3))}) {
    Recipe recipe;
    recipe.options.optimizer = Optimizer::kAdam;
    Outcome expected = train(model_, plan, recipe);
    expected.totals.erase(expected.totals.begin(), expected.totals.begin() + 10);
    recipe.steps = 10;
    const Snapshot saved = train(model_, plan, recipe).snapshot;
    recipe.first_step = 10;
    recipe.start = &saved;
    expect_same(train(model_, plan, recipe), expected, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Presets, EquivalenceTest, ::testing::ValuesIn(kPresets),
                         [](const auto& preset) { return preset.param; });

/// Graphs must not freeze what changes from step to step: dropped words, and the average's weight.
void expect_all_options_like_the_cpu(const JobOptions& job) {
  const Model model(regularised(small_config("iwslt15"), true));
  WarmAdam adam(model, with_adamw(Recipe().options));
  adam.recipe.steps = 15;
  adam.recipe.steps_per_totals = 5;
  const Outcome expected = train(model, single_plan(model), adam.recipe);
  adam.recipe.job = job;
  for (const Plan& plan : {single_plan(model), sharded(balanced(model, Strategy::kHybrid, 3))}) {
    SCOPED_TRACE(describe(plan, model));
    expect_same(train(model, plan, adam.recipe), expected, kTolerance);
  }
}

TEST(AllOptions, RunOnAMockGpu) {
  JobOptions job = Recipe().job;
  job.make_device = [](int /*rank*/) { return std::make_unique<MockGpu>(make_cpu_device(1)); };
  expect_all_options_like_the_cpu(job);
}

TEST(AllOptions, cuda_RunOnAGpu) {
  if (const GpuCensus gpus = find_gpus(); gpus.count == 0) GTEST_SKIP() << gpus.why_none;
  JobOptions job = Recipe().job;
  job.device = DeviceKind::kCuda;
  expect_all_options_like_the_cpu(job);
}

}  // namespace
}  // namespace baton::parallel::fixtures
