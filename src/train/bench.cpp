#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "parallel/comm/job.h"
#include "src/report/console.h"
#include "src/settings/machine.h"
#include "src/train/commands.h"
#include "src/train/engine.h"

namespace baton::train {
namespace {

using settings::Settings;

constexpr int kBatches = 4;
constexpr int kFirstOrdinaryWord = 3;
constexpr float kSgdRate = 0.1F;

/// Full batches of one shape, with words drawn uniformly. All ranks make the same.
class RandomBatches {
 public:
  RandomBatches(const ModelConfig& model, const BatchLimits& shape) : sentences_(shape.sentences) {
    std::mt19937 generator(1);
    const auto draw = [&](int length, int vocabulary) {
      std::vector<std::int32_t>& words = words_.emplace_back(length);
      for (std::int32_t& word : words) {
        word = kFirstOrdinaryWord + generator() % (vocabulary - kFirstOrdinaryWord);
      }
      return std::span<const std::int32_t>(words);
    };
    for (int i = 0; i < kBatches * sentences_; ++i) {
      pairs_.push_back({draw(shape.source_words, model.source_vocabulary),
                        draw(shape.target_words, model.target_vocabulary)});
    }
  }

  std::span<const SentencePair> at(std::int64_t step) const {
    return std::span(pairs_).subspan(step % kBatches * sentences_, sentences_);
  }

 private:
  int sentences_;
  std::vector<std::vector<std::int32_t>> words_;
  std::vector<SentencePair> pairs_;
};

struct Measurement {
  std::vector<double> step_seconds;  // One for each round, ascending.
  double loss = 0;                   // For a sentence, in the last round.
  std::int64_t exchanged_bytes = 0;  // For a step.
  std::int64_t skipped = 0;

  double median() const {
    return (step_seconds[(step_seconds.size() - 1) / 2] + step_seconds[step_seconds.size() / 2]) /
           2;
  }
};

Measurement measure(Device& device, parallel::Executor& executor, const Settings& settings,
                    const RandomBatches& batches) {
  const bool gpu = device.info().asynchronous;
  const float rate =
      settings.optimizer == "sgd" ? kSgdRate : static_cast<float>(settings.learning_rate.value());
  std::int64_t step = 0;
  const auto run = [&](int count) {
    for (int i = 0; i < count; ++i, ++step) executor.step(batches.at(step), step, rate);
  };
  run(gpu ? 5 * kBatches : 1);
  executor.take_totals();

  const int timed = settings.steps_per_round.value_or(gpu ? 20 : 1);
  // A GPU's clock starts behind an update, so that the queue is full, as it is in training.
  const int lead_in = gpu ? 1 : 0;
  const auto start = device.make_event(true);
  const auto end = device.make_event(true);
  Measurement result;
  for (int round = 0; round < settings.rounds; ++round) {
    run(lead_in);
    executor.stream().record(*start);
    run(timed);
    executor.stream().record(*end);
    const parallel::Totals totals = executor.take_totals();
    end->synchronize();
    result.step_seconds.push_back(end->seconds_since(*start) / timed);
    result.loss = totals.loss / (lead_in + timed) / settings.batch_size;
    result.exchanged_bytes = static_cast<std::int64_t>(totals.exchanged_bytes) / (lead_in + timed);
    result.skipped += totals.skipped;
  }
  std::ranges::sort(result.step_seconds);
  return result;
}

/// The most that any rank has held.
std::int64_t peak_memory(parallel::Rank& rank) {
  std::int64_t most = 0;
  for (const auto& bytes : rank.control.all_gather(std::to_string(rank.device.peak_bytes()))) {
    most = std::max<std::int64_t>(most, std::stoll(bytes));
  }
  return most;
}

settings::Facts bench_facts(const Settings& settings) {
  settings::Facts facts = settings::result_facts(settings);
  facts.emplace_back("the benchmark's sizes",
                     fmt::format("{} {} {} {} {} {}", settings.src_vocab_size,
                                 settings.tgt_vocab_size, settings.src_len, settings.tgt_len,
                                 settings.rounds, settings.steps_per_round.value_or(0)));
  return facts;
}

void bench_rank(parallel::Rank& rank, const Settings& settings, const Model& model,
                const BatchLimits& shape) {
  Engine engine(rank, settings, model, shape, bench_facts(settings));
  if (rank.index == 0) engine.report();
  const Measurement result =
      measure(rank.device, engine.executor(), settings, RandomBatches(model.config(), shape));
  const std::int64_t memory = peak_memory(rank);
  if (rank.index > 0) return;

  if (result.skipped > 0) {
    report::warn(fmt::format("{} timed updates overflowed and were skipped", result.skipped));
  }
  const double wps =
      1.0 * settings.batch_size * (settings.src_len + settings.tgt_len) / result.median();
  if (!settings.json) {
    report::print(fmt::format(
        "{:.3f} ms a step, {:.0f} words/s, {:.1f} MiB at the peak, {:.1f} MiB exchanged a step\n",
        result.median() * 1e3, wps, memory / 0x1p20, result.exchanged_bytes / 0x1p20));
    return;
  }
  const store::Record record{
      {"preset", settings.preset},
      {"batch_size", std::int64_t{settings.batch_size}},
      {"step_ms", result.median() * 1e3},
      {"wps", wps},
      {"fastest_step_ms", result.step_seconds.front() * 1e3},
      {"slowest_step_ms", result.step_seconds.back() * 1e3},
      {"loss", result.loss},
      {"device", rank.device.info().name},
      {"precision", std::string(name_of(engine.precision()))},
      {"communicator", rank.communicator.name()},
      {"peak_memory_bytes", memory},
      {"exchanged_bytes_per_step", result.exchanged_bytes},
      {"plan", store::NestedJson{parallel::to_json(engine.plan(), model)}},
  };
  report::print(record.line());
}

}  // namespace

void bench(const settings::Request& request, const std::vector<std::string>& command) {
  const Settings settings = request.resolve();
  const Model model(settings::model_config(
      settings, settings.src_vocab_size,
      settings.share_vocab ? settings.src_vocab_size : settings.tgt_vocab_size));
  const BatchLimits shape{settings.batch_size, settings.src_len, settings.tgt_len - 1};
  parallel::JobOptions job = settings::job_options(settings, command);
  if (!parallel::placement()) settings::fit_job_to_plan(job, settings, model, shape);
  parallel::run_job(job, [&](parallel::Rank& rank) { bench_rank(rank, settings, model, shape); });
}

}  // namespace baton::train
