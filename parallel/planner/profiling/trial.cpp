#include "parallel/planner/profiling/trial.h"

#include <algorithm>
#include <cmath>

#include "parallel/planner/profiling/stage_benchmark.h"

namespace baton::parallel {
namespace {

/// Low enough that random words do not make training diverge.
constexpr float kSgdRate = 0.1F;
constexpr float kAdamRate = 0.001F;
constexpr int kFewestRounds = 3;
constexpr int kMostRounds = 6;
constexpr int kMostTurns = 16;
/// A CPU's speed wanders with its other work and with where threads happen to run. A GPU's holds,
/// and each sitting would have to record the graphs again.
constexpr int kCpuSittings = 3;

}  // namespace

TrialLength trial_length_for(const Workload& workload, const DeviceInfo& device,
                             double step_seconds, double seconds) {
  const int batches = static_cast<int>(workload.batches.size());
  const int sittings = device.asynchronous ? 1 : kCpuSittings;
  const double turns = std::ceil(seconds / (step_seconds * batches * sittings));
  const int most_rounds = kMostRounds / sittings;
  const double rounds = std::clamp<double>(turns, ceil_div(kFewestRounds, sittings), most_rounds);
  return {.warm_up = device.asynchronous ? 3 * batches : 1,
          .rounds = static_cast<int>(rounds),
          .steps = batches * static_cast<int>(std::clamp<double>(turns / rounds, 1, kMostTurns)),
          .sittings = sittings};
}

double Measurement::median() const {
  return parallel::median(step_seconds);
}

Measurement time_updates(Rank& rank, Executor& executor, const Workload& workload,
                         const TrialLength& trial_length) {
  const float rate = workload.options.optimizer == Optimizer::kSgd ? kSgdRate : kAdamRate;
  std::int64_t step = 0;
  std::size_t sentences = 0;
  const auto run = [&](int count) {
    for (int i = 0; i < count; ++i, ++step) {
      const SampleBatch& batch = workload.batches[step % workload.batches.size()];
      executor.step(batch.pairs(), step, rate);
      sentences += batch.pairs().size();
    }
  };
  run(trial_length.warm_up);
  executor.take_totals();

  // A GPU's clock starts behind an update, so that the queue is full, as it is in training.
  const int lead_in = rank.device.info().asynchronous ? 1 : 0;
  const auto start = rank.device.make_event(true);
  const auto end = rank.device.make_event(true);
  Measurement result;
  for (int round = 0; round < trial_length.rounds; ++round) {
    sentences = 0;
    run(lead_in);
    executor.stream().record(*start);
    run(trial_length.steps);
    executor.stream().record(*end);
    const StepTotals totals = executor.take_totals();
    end->synchronize();
    result.step_seconds.push_back(end->seconds_since(*start) / trial_length.steps);
    result.loss = totals.loss / static_cast<double>(sentences);
    result.exchanged_bytes =
        static_cast<std::int64_t>(totals.exchanged_bytes) / (lead_in + trial_length.steps);
    result.skipped += totals.skipped;
  }
  std::ranges::sort(result.step_seconds);
  // Steps allocate nothing, so this is their peak. The device's own includes earlier plans.
  for (const std::string& bytes :
       rank.control.all_gather(std::to_string(rank.device.allocated_bytes()))) {
    result.memory_bytes = std::max<std::int64_t>(result.memory_bytes, std::stoll(bytes));
  }
  return result;
}

}  // namespace baton::parallel
