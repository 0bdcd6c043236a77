#include "parallel/runtime/executor.h"

#include <gmock/gmock.h>

#include <cmath>

#include "layers/model/batch_packer.h"
#include "layers/model/runner.h"
#include "parallel/plan/program.h"
#include "tests/parallel/training.h"

namespace baton::parallel::fixtures {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// The gradient of each parameter as a dense matrix, from the blocks alone.
std::vector<std::vector<float>> gradients_of(const Model& model,
                                             const std::vector<HostTensor>& weights,
                                             const TrainingOptions& options, int step) {
  const auto device = make_cpu_device(1);
  const auto stream = device->make_stream(Priority::kHigh);
  std::vector<std::byte> memory(8 << 20);
  Arena arena(memory.data(), memory.size());
  const Batch batch(model.config(), step);
  BatchPacker packer(model, 1, {0}, false);
  void* block = arena.take_bytes(packer.bytes(packer.largest_shape(kLimits)));
  std::size_t count = 0;
  for (const SentencePair& pair : batch.pairs()) {
    count += options.loss_per_token ? pair.target.size() + 1 : 1;
  }
  const BatchShape shape =
      packer.pack(batch.pairs(),
                  {.dropout_key = random::key_for(options.seed, random::Use::kDropout, step),
                   .loss_weight = 1.0F / count},
                  block);
  ParameterViews views = model.make_views();
  for (int id = 0; id < std::ssize(weights); ++id) {
    const ParameterSpec& spec = model.parameters()[id];
    views.weights[id] = arena.take(DType::kF32, spec.padded_rows, spec.cols);
    views.gradients[id] = arena.take(DType::kF32, spec.padded_rows, spec.cols);
    std::copy(weights[id].values.begin(), weights[id].values.end(), views.weights[id].as<float>());
  }
  TrainState state;
  Frame frame = model.make_frame(packer.view(shape, block, 0), arena, true, &state);
  Runner runner(model, *device, *stream, DType::kF32, false);
  runner.forward(model.all_blocks(), views, frame);
  runner.backward(model.all_blocks(), views, frame);

  std::vector<std::vector<float>> gradients;
  for (int id = 0; id < std::ssize(weights); ++id) {
    const ParameterSpec& spec = model.parameters()[id];
    std::vector<float>& dense = gradients.emplace_back(spec.size());
    for (std::int64_t i = 0; i < (spec.table ? packer.touched_rows(id) : spec.rows); ++i) {
      const std::int64_t row = spec.table ? packer.table_rows(shape, block, id).as<int>()[i] : i;
      std::copy_n(views.gradients[id].as<float>() + i * spec.cols, spec.cols,
                  dense.begin() + row * spec.cols);
    }
  }
  return gradients;
}

/// One update by the textbook. Returns the norm of the gradient.
double update_by_hand(const Model& model, const Recipe& recipe, Snapshot& state) {
  const auto gradients =
      gradients_of(model, state.weights, recipe.options, static_cast<int>(state.updates));
  double squares = 0;
  for (const std::vector<float>& gradient : gradients) {
    for (const double g : gradient) squares += g * g;
  }
  const double clip = std::min(1.0, recipe.options.max_gradient_norm / std::sqrt(squares));
  const auto count = static_cast<double>(++state.updates);
  const auto [beta1, beta2, epsilon] = recipe.options.adam;
  const double correction = std::sqrt(1 - std::pow(beta2, count)) / (1 - std::pow(beta1, count));
  const double decay = std::min(recipe.options.moving_average, count / (9 + count));
  for (std::size_t p = 0; p < gradients.size(); ++p) {
    for (std::size_t i = 0; i < gradients[p].size(); ++i) {
      double move = clip * gradients[p][i];
      if (recipe.options.optimizer == Optimizer::kAdam) {
        float& m = state.first_moments[p].values[i];
        float& v = state.second_moments[p].values[i];
        m = beta1 * m + (1 - beta1) * move;
        v = beta2 * v + (1 - beta2) * move * move;
        move = correction * m / (std::sqrt(v) + epsilon);
      }
      float& weight = state.weights[p].values[i];
      weight -= recipe.learning_rate() * (move + recipe.options.weight_decay * weight);
      if (state.averages.empty()) continue;
      float& average = state.averages[p].values[i];
      average = decay * average + (1 - decay) * weight;
    }
  }
  return std::sqrt(squares);
}

class ExecutorTest : public ::testing::Test {
 protected:
  /// Runs `body` with an executor on one rank.
  void with_executor(const std::function<void(Executor&)>& body) const {
    run_job(recipe_.job, [&](Rank& rank) {
      Executor executor(rank, model_, single_plan(model_), recipe_.options);
      body(executor);
    });
  }

  /// The most that any rank has allocated while training.
  static std::size_t peak_bytes(const Model& model, const Plan& plan, Recipe recipe) {
    std::vector<std::size_t> peaks(plan.ranks());
    recipe.steps = 1;
    recipe.before_step = [&](Rank& rank, int) { peaks[rank.index] = rank.device.peak_bytes(); };
    train(model, plan, recipe);
    return *std::max_element(peaks.begin(), peaks.end());
  }

  const Model model_{small_config("iwslt15")};
  Recipe recipe_;
};

TEST_F(ExecutorTest, UpdatesAreThoseOfTheTextbook) {
  for (const Optimizer optimizer : {Optimizer::kSgd, Optimizer::kAdam}) {
    for (const float max_norm : {0.1F, 1000.0F}) {
      recipe_.options.optimizer = optimizer;
      recipe_.options.max_gradient_norm = max_norm;
      recipe_.steps = 0;
      Snapshot expected = train(model_, single_plan(model_), recipe_).snapshot;
      recipe_.steps = 3;
      const Outcome actual = train(model_, single_plan(model_), recipe_);
      for (const StepTotals& totals : actual.totals) {
        const double norm = update_by_hand(model_, recipe_, expected);
        EXPECT_EQ(norm > max_norm, max_norm < 1);
        EXPECT_NEAR(totals.gradient_norm, norm, 1e-5 * norm);
      }
      expect_same(actual.snapshot, expected, 1e-4);
    }
  }
}

TEST_F(ExecutorTest, SoAreAdamWAndTheMovingAverage) {
  const Model model(regularised(model_.config(), false));
  recipe_.options = with_adamw(recipe_.options);
  recipe_.steps = 0;
  Snapshot expected = train(model, single_plan(model), recipe_).snapshot;
  expected.averages = expected.weights;
  recipe_.steps = 12;  // The average reaches its own decay after nine.
  const Outcome actual = train(model, single_plan(model), recipe_);
  for (const StepTotals& totals : actual.totals) {
    const double norm = update_by_hand(model, recipe_, expected);
    EXPECT_NEAR(totals.gradient_norm, norm, 1e-5 * norm);
  }
  expect_same(actual.snapshot, expected, 1e-4);
}

TEST_F(ExecutorTest, TheSeedDecidesTheFirstWeights) {
  recipe_.steps = 0;
  const Snapshot first = train(model_, single_plan(model_), recipe_).snapshot;
  expect_same(train(model_, balanced(model_, Strategy::kHybrid, 4), recipe_).snapshot, first, 0);
  ++recipe_.options.seed;
  EXPECT_NE(train(model_, single_plan(model_), recipe_).snapshot.weights[0].values,
            first.weights[0].values);
}

TEST_F(ExecutorTest, TotalsCoverTheStepsSinceTheLast) {
  recipe_.steps = 4;
  const Outcome each = train(model_, single_plan(model_), recipe_);
  recipe_.steps_per_totals = 2;
  const StepTotals pair = train(model_, single_plan(model_), recipe_).totals[1];
  EXPECT_DOUBLE_EQ(pair.loss, each.totals[2].loss + each.totals[3].loss);
  EXPECT_DOUBLE_EQ(pair.gradient_norm, each.totals[2].gradient_norm + each.totals[3].gradient_norm);
  EXPECT_EQ(pair.exchanged_bytes, 0);
}

TEST_F(ExecutorTest, LoadsByNameAndLeavesTheRest) {
  with_executor([](Executor& executor) {
    Snapshot expected = executor.snapshot(false);
    HostTensor& changed = expected.weights.back();
    std::fill(changed.values.begin(), changed.values.end(), 0.25F);
    executor.load({.weights = {changed}});
    expect_same(executor.snapshot(false), expected, 0);

    HostTensor good = changed;
    good.values[0] = 9;
    HostTensor misshapen = expected.weights[0];
    std::swap(misshapen.rows, misshapen.cols);
    const auto loading = [&](const HostTensor& bad) {
      return [&executor, &good, bad] { executor.load({.weights = {good, bad}}); };
    };
    EXPECT_THAT(loading(misshapen),
                ThrowsMessage<std::invalid_argument>(HasSubstr("embedding/source is [16, 53]")));
    EXPECT_THAT(loading({"stray"}),
                ThrowsMessage<std::invalid_argument>(HasSubstr("no parameter stray")));
    expect_same(executor.snapshot(false), expected, 0);
  });
}

TEST_F(ExecutorTest, RefusesABatchOutsideTheLimitsAndGoesOn) {
  recipe_.steps = 1;
  const Snapshot expected = train(model_, single_plan(model_), recipe_).snapshot;
  with_executor([&](Executor& executor) {
    const std::vector<std::int32_t> too_long(kLimits.source_words + 1);
    const std::vector<std::int32_t> unknown{model_.config().source_vocabulary};
    for (const std::vector<SentencePair>& batch :
         {std::vector<SentencePair>{}, std::vector<SentencePair>(kLimits.sentences + 1),
          std::vector<SentencePair>{{too_long, {}}}, std::vector<SentencePair>{{unknown, {}}}}) {
      EXPECT_THROW(executor.step(batch, 0, 1), std::invalid_argument);
    }
    executor.step(Batch(model_.config(), 0).pairs(), 0, recipe_.learning_rate());
    expect_same(executor.snapshot(true), expected, 0);
  });
}

TEST_F(ExecutorTest, RefusesWhatTheJobCannotRun) {
  run_job(recipe_.job, [&](Rank& rank) {
    EXPECT_THAT(
        [&] { Executor(rank, model_, balanced(model_, Strategy::kData, 2), recipe_.options); },
        ThrowsMessage<std::invalid_argument>(HasSubstr("needs 2 ranks, but the job has 1")));
    recipe_.options.precision = DType::kF16;
    EXPECT_THAT([&] { Executor(rank, model_, single_plan(model_), recipe_.options); },
                ThrowsMessage<std::invalid_argument>(HasSubstr("--precision=fp16")));
  });
}

TEST_F(ExecutorTest, ARankThatFailsEndsTheOthersInMidStep) {
  recipe_.before_step = [](Rank& rank, int step) {
    if (rank.index == 1 && step == 2) throw std::runtime_error("out of luck");
  };
  for (const Strategy strategy : {Strategy::kData, Strategy::kPipeline, Strategy::kHybrid}) {
    EXPECT_THAT([&] { train(model_, balanced(model_, strategy, 4), recipe_); },
                ThrowsMessage<JobError>(AllOf(HasSubstr("rank 1"), HasSubstr("out of luck"))));
  }
}

TEST_F(ExecutorTest, TransfersKnowTheirBytes) {
  std::mt19937 random(3);
  recipe_.steps = 1;
  for (int i = 0; i < 8; ++i) {
    Plan plan = i < 5 ? random_plan(model_, 5, random) : random_wavefront(model_, 5, random);
    plan.half_exchange = i % 2 == 0;
    BatchPacker packer(model_, plan.micro_batches, {}, false);
    std::vector<std::byte> block(packer.bytes(packer.largest_shape(kLimits)));
    Traffic traffic{packer.pack(Batch(model_.config(), 0).pairs(), {}, block.data())};
    for (int id = 0; id < std::ssize(model_.parameters()); ++id) {
      traffic.touched_rows.push_back(model_.parameters()[id].table ? packer.touched_rows(id) : 0);
    }
    const Program program = compile(plan, model_, count_operations(model_, kLimits));
    std::size_t bytes = 0;
    for (const PlannedTransfer& transfer : program.transfers) {
      const std::size_t senders = transfer.crosses_cut() ? 1 : transfer.ranks.size();
      bytes += senders * bytes_of(transfer, program, model_, traffic);
    }
    EXPECT_EQ(train(model_, plan, recipe_).totals[0].exchanged_bytes, bytes);
  }
}

TEST_F(ExecutorTest, AHugeSourceVocabularyAddsNoTraffic) {
  recipe_.steps = recipe_.steps_per_totals = 5;
  const auto bytes_with = [&](int words, bool half) {
    ModelConfig config = model_.config();
    config.source_vocabulary = words;
    const Model model(config);
    Plan plan = balanced(model, Strategy::kData, 2);
    plan.half_exchange = half;
    return static_cast<double>(train(model, plan, recipe_).totals[0].exchanged_bytes);
  };
  const double usual = bytes_with(8000, false);
  EXPECT_GT(usual, 0);
  EXPECT_LE(bytes_with(500000, false), 1.2 * usual);
  EXPECT_EQ(bytes_with(8000, true), usual / 2);
}

TEST_F(ExecutorTest, AModelTooBigForOneDeviceTrainsAndSavesOnAPipeline) {
  ModelConfig config = small_config("gnmt");
  config.units = 128;
  config.init_weight = 0.25F;
  const Model model(config);
  recipe_.steps = 2;
  const Outcome expected = train(model, single_plan(model), recipe_);

  // Not even the weights and their gradients fit.
  for (const ParameterSpec& spec : model.parameters()) {
    recipe_.job.memory_limit += 2 * spec.size() * sizeof(float);
  }
  EXPECT_THAT([&] { train(model, single_plan(model, 13), recipe_); },
              ThrowsMessage<OutOfMemory>(
                  AllOf(HasSubstr("Training needs"), HasSubstr("--strategy=pipeline"))));
  expect_same(train(model, balanced(model, Strategy::kPipeline, 4), recipe_), expected, 1e-4);
}

TEST_F(ExecutorTest, MicroBatchesAreTheRemedyForABigBatch) {
  recipe_.options.limits.sentences = 512;
  recipe_.job.memory_limit = peak_bytes(model_, single_plan(model_), recipe_) / 2;
  recipe_.steps = 1;
  EXPECT_THAT([&] { train(model_, single_plan(model_), recipe_); },
              ThrowsMessage<OutOfMemory>(HasSubstr("--micro_batches")));
  EXPECT_NO_THROW(train(model_, single_plan(model_, 4), recipe_));
}

TEST_F(ExecutorTest, AShardedUpdateKeepsOnlyItsShareOfTheMoments) {
  ModelConfig config = model_.config();
  config.units = 64;
  const Model model(config);
  double moments = 0;
  for (const ParameterSpec& spec : model.parameters()) {
    if (!spec.table) moments += 2.0 * spec.padded_size() * sizeof(float);
  }
  recipe_.options.optimizer = Optimizer::kAdam;
  Plan plan = balanced(model, Strategy::kData, 4);
  const std::size_t whole = peak_bytes(model, plan, recipe_);
  plan.sharded_update = true;
  EXPECT_NEAR(whole - peak_bytes(model, plan, recipe_), 0.75 * moments, 0.01 * moments);
}

}  // namespace
}  // namespace baton::parallel::fixtures
