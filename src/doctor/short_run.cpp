#include "src/doctor/short_run.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>

#include "parallel/comm/solo.h"
#include "parallel/runtime/executor.h"

namespace baton::doctor {
namespace {

constexpr int kVocabulary = 600;  // Several tiles of the fused softmax, and a part of one.
/// A GPU runs the first step directly, and replays a graph by the last.
constexpr int kSteps = 3;
constexpr float kRate = 0.5F;

struct Tolerance {
  double loss;
  double change;
};

Tolerance tolerance_of(DType precision) {
  if (precision == DType::kBF16) return {1e-2, 1e-1};
  if (precision == DType::kF16) return {2e-3, 3e-2};
  return {1e-4, 2e-3};
}

/// Sentences of unequal lengths, of which the first is the longest.
class RandomBatch {
 public:
  RandomBatch() : words_(std::size_t{2} * kShortRunBatch.sentences) {
    constexpr int kSpecialWords = 3;
    std::mt19937 random(1);
    for (std::size_t i = 0; i < words_.size(); ++i) {
      const int longest = i % 2 == 0 ? kShortRunBatch.source_words : kShortRunBatch.target_words;
      words_[i].resize(i < 2 ? longest : longest - random() % 4);
      for (std::int32_t& word : words_[i]) {
        word = static_cast<std::int32_t>(kSpecialWords + random() % (kVocabulary - kSpecialWords));
      }
      if (i % 2 == 1) pairs_.push_back({words_[i - 1], words_[i]});
    }
  }
  RandomBatch(const RandomBatch&) = delete;
  RandomBatch& operator=(const RandomBatch&) = delete;

  const std::vector<SentencePair>& pairs() const { return pairs_; }

 private:
  std::vector<std::vector<std::int32_t>> words_;
  std::vector<SentencePair> pairs_;
};

double norm_of(const std::vector<float>& values) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::sqrt(squares);
}

/// A NaN counts as the worst of errors.
double finite_or_huge(double error) {
  return std::isfinite(error) ? error : HUGE_VAL;
}

}  // namespace

ModelConfig small_model(const std::string& preset, int units) {
  ModelConfig config{
      .source_vocabulary = kVocabulary, .target_vocabulary = kVocabulary, .units = units};
  if (preset == "iwslt15") {
    config.encoder = EncoderType::kBi;
    config.attention = AttentionType::kScaledLuong;
  } else if (preset == "gnmt") {
    config.encoder_layers = config.decoder_layers = 3;
    config.encoder = EncoderType::kGnmt;
    config.attention = AttentionType::kNormedBahdanau;
    config.architecture = Architecture::kGnmtV2;
    config.residual = true;
  }
  return config;
}

ShortRun run_briefly(parallel::Rank& rank, const Model& model, const parallel::Plan& plan,
                     DType precision) {
  parallel::Executor executor(rank, model, plan,
                              {.precision = precision, .seed = 1, .limits = kShortRunBatch});
  const parallel::Snapshot first = executor.snapshot(false);
  if (precision == DType::kF16) {
    // Training starts from a high loss scale and skips updates until it fits. Here none may be
    // lost.
    parallel::Snapshot scale;
    scale.loss_scale = 256;
    executor.load(scale);
  }
  const RandomBatch batch;
  ShortRun run;
  for (int step = 0; step < kSteps; ++step) {
    executor.step(batch.pairs(), step, kRate);
    run.losses.push_back(executor.take_totals().loss);
  }
  run.changes = executor.snapshot(false).weights;
  for (std::size_t p = 0; p < run.changes.size(); ++p) {
    std::vector<float>& values = run.changes[p].values;
    for (std::size_t i = 0; i < values.size(); ++i) values[i] -= first.weights[p].values[i];
  }
  return run;
}

ShortRun run_alone(Device& device, const Model& model, DType precision) {
  parallel::Solo solo(device);
  const parallel::Plan plan = parallel::balanced_plan(
      model, kShortRunBatch, parallel::Strategy::kSingle, 1, 1, parallel::Schedule::k1F1B);
  return run_briefly(solo.rank(), model, plan, precision);
}

Agreement compare(const ShortRun& actual, const ShortRun& expected, DType precision) {
  double loss_error = 0;
  for (std::size_t step = 0; step < expected.losses.size(); ++step) {
    loss_error = std::max(
        loss_error, finite_or_huge(std::abs(actual.losses[step] / expected.losses[step] - 1)));
  }
  // A gradient whose terms nearly cancel is mostly rounding, so it is judged beside the largest.
  double floor = 0;
  for (const HostTensor& change : expected.changes)
    floor = std::max(floor, norm_of(change.values) / 100);
  double change_error = 0;
  std::string worst;
  for (std::size_t p = 0; p < expected.changes.size(); ++p) {
    const std::vector<float>& wanted = expected.changes[p].values;
    std::vector<float> difference = actual.changes[p].values;
    for (std::size_t i = 0; i < wanted.size(); ++i) difference[i] -= wanted[i];
    const double error = finite_or_huge(norm_of(difference) / std::max(norm_of(wanted), floor));
    if (error <= change_error) continue;
    change_error = error;
    worst = expected.changes[p].name;
  }
  const Tolerance allowed = tolerance_of(precision);
  if (loss_error <= allowed.loss && change_error <= allowed.change) {
    return {true, fmt::format("the loss agrees to {:.0e} and the updates to {:.0e}", loss_error,
                              change_error)};
  }
  return {false,
          fmt::format("wrong results: the loss is off by {:.1e} ({:.0e} is allowed), and the "
                      "update of {} by {:.1e} ({:.0e} is allowed)",
                      loss_error, allowed.loss, worst, change_error, allowed.change)};
}

}  // namespace baton::doctor
