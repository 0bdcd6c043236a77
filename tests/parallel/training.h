#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "parallel/comm/job.h"
#include "parallel/runtime/executor.h"

/// Small models, batches and training runs for the tests of plans and the executor.
namespace baton::parallel::fixtures {

inline const std::vector<std::string> kPresets = {"tutorial", "iwslt15", "gnmt"};
inline constexpr Schedule kSchedules[] = {Schedule::kGPipe, Schedule::k1F1B, Schedule::kDeferred};
inline constexpr BatchLimits kLimits{.sentences = 13, .source_words = 7, .target_words = 6};

/// A preset's structure at a small width, with dropout on.
ModelConfig small_config(const std::string& preset);
/// With tied embeddings, every kind of dropout, and label smoothing.
ModelConfig regularised(ModelConfig config, bool shared);
/// With AdamW at unusual settings, a moving average, and the loss per token.
TrainingOptions with_adamw(TrainingOptions options);

Plan single_plan(const Model& model, int micro_batches = 1);
Plan balanced(const Model& model, Strategy strategy, int ranks,
              Schedule schedule = Schedule::k1F1B);
/// Any cuts, replicas, schedule and exchange in fp32, on at most `most_ranks`.
Plan random_plan(const Model& model, int most_ranks, std::mt19937& random);
/// The blocks dealt out to stages in turn, so that nearly every value crosses a link.
Plan dealt_plan(const Model& model, int stages, int time_slices, int softmax_shards);
/// As `random_plan`, with any placement, slices, shards and timing.
Plan random_wavefront(const Model& model, int most_ranks, std::mt19937& random);

/// The global batch of a step. Sizes and lengths come round every five steps, with other words.
/// Some batches have fewer sentences than any plan has ranks, and some sentences are empty.
class Batch {
 public:
  Batch(const ModelConfig& config, int step);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  std::span<const SentencePair> pairs() const { return pairs_; }

 private:
  std::vector<std::vector<std::int32_t>> sentences_;
  std::vector<SentencePair> pairs_;
};

struct Recipe {
  TrainingOptions options{.seed = 7, .limits = kLimits};
  /// It gets at least the plan's ranks.
  JobOptions job{.threads = 1, .transport = CommunicatorKind::kLocal, .stall_seconds = 60};
  int first_step = 0;
  int steps = 20;
  int steps_per_totals = 1;
  const Snapshot* start = nullptr;
  std::function<void(Rank&, int step)> before_step;  ///< Also called once after the last.

  float learning_rate() const { return options.optimizer == Optimizer::kAdam ? 0.003F : 0.3F; }
};

struct Outcome {
  std::vector<StepTotals> totals;
  Snapshot snapshot;
};

Outcome train(const Model& model, const Plan& plan, const Recipe& recipe);

/// Losses and norms agree to this relative error, and so do all tensors, by their largest element.
/// Zero asks for the same bits.
void expect_same(const Outcome& actual, const Outcome& expected, double tolerance);
void expect_same(const Snapshot& actual, const Snapshot& expected, double tolerance);

}  // namespace baton::parallel::fixtures
