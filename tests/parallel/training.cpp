#include "tests/parallel/training.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace baton::parallel::fixtures {
namespace {

int draw(std::mt19937& random, int least, int most) {
  return least + static_cast<int>(random() % (most - least + 1));
}

void expect_same(const std::vector<HostTensor>& actual, const std::vector<HostTensor>& expected,
                 double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t t = 0; t < actual.size(); ++t) {
    ASSERT_EQ(actual[t].name, expected[t].name);
    ASSERT_EQ(actual[t].values.size(), expected[t].values.size());
    float largest = 0;
    float error = 0;
    for (std::size_t i = 0; i < actual[t].values.size(); ++i) {
      ASSERT_TRUE(std::isfinite(actual[t].values[i] + expected[t].values[i])) << actual[t].name;
      largest = std::max(largest, std::abs(expected[t].values[i]));
      error = std::max(error, std::abs(actual[t].values[i] - expected[t].values[i]));
    }
    EXPECT_LE(error, tolerance * largest) << actual[t].name;
  }
}

}  // namespace

ModelConfig small_config(const std::string& preset) {
  // Large first weights give every parameter, attention's too, a gradient well above rounding.
  ModelConfig config{
      .source_vocabulary = 53, .target_vocabulary = 41, .units = 16, .init_weight = 0.4F};
  if (preset == "iwslt15") {
    config.encoder = EncoderType::kBi;
    config.attention = AttentionType::kScaledLuong;
  } else if (preset == "gnmt") {
    config.encoder_layers = config.decoder_layers = 4;
    config.encoder = EncoderType::kGnmt;
    config.attention = AttentionType::kNormedBahdanau;
    config.architecture = Architecture::kGnmtV2;
    config.residual = true;
  }
  return config;
}

ModelConfig regularised(ModelConfig config, bool shared) {
  config.tie_embeddings = true;
  config.output_dropout = 0.2F;
  config.word_dropout = 0.15F;
  config.label_smoothing = 0.1F;
  config.share_vocabulary = shared;
  if (shared) config.target_vocabulary = config.source_vocabulary;
  return config;
}

TrainingOptions with_adamw(TrainingOptions options) {
  options.optimizer = Optimizer::kAdam;
  options.adam = {0.8F, 0.98F, 1e-6F};
  options.weight_decay = 0.5F;
  options.moving_average = 0.5;
  options.loss_per_token = true;
  return options;
}

Plan single_plan(const Model& model, int micro_batches) {
  return {.stages = {{model.all_blocks()}}, .micro_batches = micro_batches};
}

Plan balanced(const Model& model, Strategy strategy, int ranks, Schedule schedule) {
  return balanced_plan(model, kLimits, strategy, ranks, 0, schedule);
}

Plan random_plan(const Model& model, int most_ranks, std::mt19937& random) {
  Plan plan{.schedule = kSchedules[draw(random, 0, 2)],
            .sharded_update = draw(random, 0, 1) == 1,
            .bucket_bytes = std::size_t{1} << draw(random, 0, 18)};
  int period = 1;
  for (int begin = 0; begin < model.block_count();) {
    const int ranks_left = most_ranks - plan.ranks();
    const int replicas = draw(random, 0, 1) == 0 ? 1 : draw(random, 1, std::min(ranks_left, 4));
    const int end = replicas == ranks_left
                        ? model.block_count()
                        : std::min(begin + draw(random, 1, 5), model.block_count());
    plan.stages.push_back({{begin, end}, replicas});
    period = std::lcm(period, replicas);
    begin = end;
  }
  plan.micro_batches = round_up(draw(random, 1, 12), period);
  return plan;
}

Plan dealt_plan(const Model& model, int stages, int time_slices, int softmax_shards) {
  Plan plan{.schedule = Schedule::kDeferred,
            .time_slices = time_slices,
            .softmax_shards = softmax_shards};
  const int count = model.with_softmax_shards(softmax_shards).block_count();
  for (int s = 0; s < stages; ++s) {
    std::vector<int> blocks;
    for (int b = s; b < count; b += stages) blocks.push_back(b);
    plan.stages.push_back({BlockSet::of(blocks)});
  }
  return plan;
}

Plan random_wavefront(const Model& model, int most_ranks, std::mt19937& random) {
  Plan plan = random_plan(model, most_ranks, random);
  plan.time_slices = draw(random, 1, 9);
  plan.softmax_shards = draw(random, 1, 4);
  const int stages = static_cast<int>(plan.stages.size());
  std::vector<int> stage_of(model.with_softmax_shards(plan.softmax_shards).block_count());
  for (int b = 0; b < std::ssize(stage_of); ++b)
    stage_of[b] = b < stages ? b : draw(random, 0, stages - 1);
  std::shuffle(stage_of.begin(), stage_of.end(), random);
  for (int s = 0; s < stages; ++s) {
    std::vector<int> blocks;
    for (int b = 0; b < std::ssize(stage_of); ++b) {
      if (stage_of[b] == s) blocks.push_back(b);
    }
    plan.stages[s].blocks = BlockSet::of(blocks);
  }
  plan.relay = draw(random, 0, 1) == 1;
  if (draw(random, 0, 1) == 0) return plan;
  const auto time = [&] { return 0.1 * draw(random, 0, 4); };
  plan.timing = {.latency = time(), .sequence = time(), .duplex = draw(random, 0, 1) == 1};
  plan.timing.passes.resize(stage_of.size());
  for (auto& passes : plan.timing.passes) passes = {time(), time(), time()};
  return plan;
}

Batch::Batch(const ModelConfig& config, int step) {
  constexpr int kSizes[] = {kLimits.sentences, 7, 1, 12, 3};
  const int kind = step % static_cast<int>(std::size(kSizes));
  std::mt19937 lengths(kind);
  std::mt19937 words(1000 + step);
  const auto add = [&](int vocabulary, int longest) {
    // The first batch begins with the longest pair there may be.
    const int length = kind == 0 && pairs_.empty() ? longest : draw(lengths, 0, longest);
    for (std::int32_t& word : sentences_.emplace_back(length))
      word = draw(words, 0, vocabulary - 1);
    return std::span<const std::int32_t>(sentences_.back());
  };
  for (int i = 0; i < kSizes[kind]; ++i) {
    pairs_.push_back({add(config.source_vocabulary, kLimits.source_words),
                      add(config.target_vocabulary, kLimits.target_words)});
  }
}

Outcome train(const Model& model, const Plan& plan, const Recipe& recipe) {
  JobOptions job = recipe.job;
  job.ranks = std::max(job.ranks, plan.ranks());
  Outcome outcome;
  run_job(job, [&](Rank& rank) {
    Executor executor(rank, model, plan, recipe.options);
    if (recipe.start != nullptr) executor.load(*recipe.start);
    Outcome own;
    for (int done = 0; done < recipe.steps; ++done) {
      const int step = recipe.first_step + done;
      if (recipe.before_step) recipe.before_step(rank, step);
      executor.step(Batch(model.config(), step).pairs(), step, recipe.learning_rate());
      if ((done + 1) % recipe.steps_per_totals == 0) own.totals.push_back(executor.take_totals());
    }
    if (recipe.before_step) recipe.before_step(rank, recipe.first_step + recipe.steps);
    own.snapshot = executor.snapshot(true);
    if (rank.index == 0) outcome = std::move(own);
  });
  return outcome;
}

void expect_same(const Snapshot& actual, const Snapshot& expected, double tolerance) {
  ASSERT_FALSE(expected.weights.empty());
  EXPECT_EQ(actual.updates, expected.updates);
  EXPECT_EQ(actual.loss_scale, expected.loss_scale);
  EXPECT_EQ(actual.updates_at_scale, expected.updates_at_scale);
  expect_same(actual.weights, expected.weights, tolerance);
  expect_same(actual.first_moments, expected.first_moments, tolerance);
  expect_same(actual.second_moments, expected.second_moments, tolerance);
  expect_same(actual.averages, expected.averages, tolerance);
}

void expect_same(const Outcome& actual, const Outcome& expected, double tolerance) {
  ASSERT_EQ(actual.totals.size(), expected.totals.size());
  for (std::size_t i = 0; i < actual.totals.size(); ++i) {
    const StepTotals& want = expected.totals[i];
    ASSERT_GT(want.loss, 0);
    ASSERT_NEAR(actual.totals[i].loss, want.loss, tolerance * want.loss) << "period " << i;
    ASSERT_NEAR(actual.totals[i].gradient_norm, want.gradient_norm, tolerance * want.gradient_norm)
        << "period " << i;
    ASSERT_EQ(actual.totals[i].skipped, want.skipped) << "period " << i;
  }
  expect_same(actual.snapshot, expected.snapshot, tolerance);
}

}  // namespace baton::parallel::fixtures
