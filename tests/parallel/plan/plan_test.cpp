#include "parallel/plan/plan.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "parallel/plan/costs.h"
#include "tests/parallel/training.h"

namespace baton::parallel::fixtures {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

auto refuses(const std::string& words) {
  return ThrowsMessage<std::invalid_argument>(HasSubstr(words));
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

class PlanTest : public ::testing::Test {
 protected:
  const Model model_{small_config("tutorial")};
  const Plan hybrid_{.stages = {{{0, 3}, 1}, {{3, 7}, 2}}, .micro_batches = 4};
};

TEST_F(PlanTest, NumbersRanksThroughTheStages) {
  EXPECT_EQ(hybrid_.ranks(), 3);
  EXPECT_EQ(hybrid_.rank_of(0, 3), 0);
  EXPECT_EQ(hybrid_.rank_of(1, 2), 1);
  EXPECT_EQ(hybrid_.rank_of(1, 3), 2);
  EXPECT_EQ(describe(hybrid_, model_),
            "hybrid on 3 ranks, 4 micro-batches, 1f1b schedule: [embedding/source to "
            "encoder/layer2] [embedding/target to softmax x2]");
  EXPECT_EQ(describe(single_plan(model_), model_), "single on 1 rank, 1 micro-batch");
}

TEST_F(PlanTest, ValidationNamesTheFault) {
  const auto changed = [&](const std::function<void(Plan&)>& change) {
    Plan plan = hybrid_;
    change(plan);
    return [this, plan] { validate(plan, model_); };
  };
  EXPECT_NO_THROW(validate(hybrid_, model_));
  EXPECT_THAT(changed([](Plan& p) { p.stages.clear(); }), refuses("no stages"));
  EXPECT_THAT(changed([](Plan& p) {
                p.stages[1].blocks = {4, 7};
              }),
              refuses("no stage of the plan has the block \"embedding/target\""));
  EXPECT_THAT(changed([](Plan& p) {
                p.stages[1].blocks = {2, 7};
              }),
              refuses("more than one stage of the plan has the block \"encoder/layer2\""));
  EXPECT_THAT(changed([](Plan& p) { p.stages[1].blocks = {}; }), refuses("has no blocks"));
  EXPECT_THAT(changed([](Plan& p) {
                p.stages[1].blocks = {3, 8};
              }),
              refuses("beyond the model's 7"));
  EXPECT_THAT(changed([](Plan& p) { p.time_slices = 0; }), refuses("0 time slices"));
  EXPECT_THAT(changed([](Plan& p) { p.softmax_shards = 2; }), refuses("\"softmax/shard2\""));
  EXPECT_THAT(changed([](Plan& p) { p.softmax_shards = 42; }), refuses("over 41 words"));
  EXPECT_THAT(changed([](Plan& p) { p.timing.passes.resize(3); }), refuses("timing"));
  EXPECT_THAT(changed([](Plan& p) { p.stages[0].replicas = 0; }), refuses("0 replicas"));
  EXPECT_THAT(changed([](Plan& p) { p.micro_batches = 3; }), refuses("2 replicas of stage 1"));
  EXPECT_THAT(changed([](Plan& p) { p.micro_batches = 0; }), refuses("0 micro-batches"));
  EXPECT_THAT(changed([](Plan& p) { p.bucket_bytes = 0; }), refuses("bucket_bytes"));
}

TEST_F(PlanTest, SurvivesJson) {
  std::mt19937 random(1);
  for (int i = 0; i < 50; ++i) {
    Plan plan = i % 3 == 0 ? random_plan(model_, 8, random) : random_wavefront(model_, 8, random);
    plan.half_exchange = i % 2 == 0;
    EXPECT_EQ(plan_from_json(to_json(plan, model_), model_), plan);
  }
}

TEST_F(PlanTest, OnlyAWavefrontNeedsTheNewVersionAndKeys) {
  const std::string chain = to_json(hybrid_, model_);
  EXPECT_THAT(chain, HasSubstr("\"format_version\": 1"));
  EXPECT_THAT(chain, ::testing::Not(HasSubstr("time_slices")));

  const Plan plan = plan_from_json(R"({"time_slices": 5, "softmax_shards": 2, "stages": [
      {"blocks": ["softmax/shard1", "decoder/layer1", "embedding/source", "encoder/layer1"]},
      {"blocks": ["encoder/layer2", "embedding/target", "decoder/layer2", "softmax/shard2",
                  "softmax/loss"]}]})",
                                   model_);
  EXPECT_EQ(
      describe(plan, model_),
      "pipeline on 2 ranks, 1 micro-batch, 5 time slices, 2 softmax shards, 1f1b schedule: "
      "[embedding/source to encoder/layer1, decoder/layer1, softmax/shard1] [encoder/layer2 to "
      "embedding/target, decoder/layer2, softmax/shard2 to softmax/loss]");
  const std::string wavefront = to_json(plan, model_);
  EXPECT_THAT(wavefront, HasSubstr("\"format_version\": 2"));
  EXPECT_THAT([&] { plan_from_json(replaced(wavefront, "{", R"({"timing": {},)"), model_); },
              refuses("three times for \"embedding/source\""));
}

TEST_F(PlanTest, ReadsAShortFileAndPassesOverFigures) {
  EXPECT_EQ(plan_from_json(R"({"micro_batches": 4.0, "predicted_step_ms": 1.5, "stages": [
      {"blocks": ["embedding/source", "encoder/layer1", "encoder/layer2"]},
      {"blocks": ["embedding/target", "decoder/layer1", "decoder/layer2", "softmax"],
       "replicas": 2}]})",
                           model_),
            hybrid_);
}

TEST_F(PlanTest, RefusesBadJsonWithItsCause) {
  const std::string good = to_json(hybrid_, model_);
  const auto reading = [&](const std::string& text) {
    return [this, text] { plan_from_json(text, model_); };
  };
  const auto with = [&](const char* from, const char* to) {
    return reading(replaced(good, from, to));
  };
  EXPECT_THAT(reading("{\n\"stages\": ]"), refuses("line 2"));
  EXPECT_THAT(reading("[1]"), refuses("must be a JSON object"));
  EXPECT_THAT(reading("{}"), refuses("needs \"stages\""));
  EXPECT_THAT(with("\"format_version\": 1", "\"format_version\": 3"), refuses("version 3"));
  EXPECT_THAT(with("micro_batches", "microbatches"), refuses("unknown key \"microbatches\""));
  EXPECT_THAT(with("batches\": 4", "batches\": -4"), refuses("must be a count, not -4"));
  EXPECT_THAT(with("batches\": 4", "batches\": 4294967300"), refuses("must be a count"));
  EXPECT_THAT(with("batches\": 4", "batches\": 5"), refuses("do not divide"));
  EXPECT_THAT(with("1f1b", "fast"), refuses("gpipe, 1f1b or deferred, not \"fast\""));
  EXPECT_THAT(
      reading(replaced(good, "1f1b", std::string(10000, 'x'))),
      ThrowsMessage<std::invalid_argument>(::testing::Not(HasSubstr(std::string(99, 'x')))));
  EXPECT_THAT(with("false", "0"), refuses("true or false"));
  EXPECT_THAT(with("encoder/layer2", "encoder/layer3"),
              refuses("but the model has embedding/source, encoder/layer1, encoder/layer2"));
  EXPECT_THAT(with("\"softmax\"", "\"softmax\", \"softmax\""), refuses("twice"));
  EXPECT_THAT(with("\"ranks\": 3", "\"ranks\": 4"), refuses("its stages make it 3"));
}

TEST_F(PlanTest, CountsTheProductsOfEachBlock) {
  const Costs costs = count_operations(model_, kLimits);
  const double units = model_.config().units;
  const double layer = 2.0 * kLimits.sentences * kLimits.source_words * 4 * units * 2 * units;
  EXPECT_EQ(costs[0].total(), 0);
  EXPECT_EQ(costs[1].forward, layer);
  EXPECT_EQ(costs[1].total(), 3 * layer);
  const double softmax = 2.0 * kLimits.sentences * (kLimits.target_words + 1) *
                         model_.parameters().back().padded_size();
  EXPECT_EQ(costs.back().backward_input, softmax);
  EXPECT_EQ(costs.back().backward_weights, softmax);
}

TEST_F(PlanTest, BalancedPlansHaveTheKindAndRanksAskedFor) {
  for (const std::string& preset : kPresets) {
    const Model model(small_config(preset));
    for (const Strategy strategy : {Strategy::kData, Strategy::kPipeline, Strategy::kHybrid}) {
      for (const int ranks : {3, 4, 7}) {
        const Plan plan = balanced_plan(model, kLimits, strategy, ranks, 5, Schedule::kGPipe);
        EXPECT_NO_THROW(validate(plan, model));
        EXPECT_EQ(plan.strategy(), strategy);
        EXPECT_EQ(plan.ranks(), ranks);
        EXPECT_GE(plan.micro_batches, 5);
        EXPECT_LT(plan.micro_batches, 5 + ranks);
      }
    }
  }
  EXPECT_EQ(balanced(model_, Strategy::kSingle, 4), single_plan(model_));
  EXPECT_EQ(balanced(model_, Strategy::kPipeline, 1), single_plan(model_));
  EXPECT_EQ(balanced(model_, Strategy::kHybrid, 2).strategy(), Strategy::kPipeline);
  EXPECT_EQ(balanced(model_, Strategy::kHybrid, 64).ranks(), 64);
  EXPECT_THAT([&] { balanced(model_, Strategy::kPipeline, 8); }, refuses("this model has 7"));
}

TEST_F(PlanTest, NoOtherCutsGiveALighterHeaviestStage) {
  const Model model(small_config("gnmt"));
  const Costs costs = count_operations(model, kLimits);
  const auto heaviest = [&](int first, int second) {
    return std::max({sum(costs, {0, first}).total(), sum(costs, {first, second}).total(),
                     sum(costs, {second, model.block_count()}).total()});
  };
  const BlockRange middle = balanced(model, Strategy::kPipeline, 3).stages[1].blocks.span();
  for (int first = 1; first < model.block_count(); ++first) {
    for (int second = first + 1; second < model.block_count(); ++second) {
      EXPECT_LE(heaviest(middle.begin, middle.end), heaviest(first, second));
    }
  }
}

TEST_F(PlanTest, AHybridReplicatesAHeavySoftmax) {
  ModelConfig config = small_config("tutorial");
  config.target_vocabulary = 1500;
  const Plan plan = balanced(Model(config), Strategy::kHybrid, 4);
  EXPECT_EQ(plan.stages, (std::vector<Stage>{{{0, 6}, 1}, {{6, 7}, 3}}));
}

}  // namespace
}  // namespace baton::parallel::fixtures
