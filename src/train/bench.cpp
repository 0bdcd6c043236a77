#include <fmt/format.h>

#include <algorithm>

#include "parallel/comm/job.h"
#include "parallel/planner/profiling/trial.h"
#include "src/base/console.h"
#include "src/plan/task.h"
#include "src/settings/machine.h"
#include "src/train/commands.h"
#include "src/train/engine.h"

namespace baton::train {
namespace {

using settings::Settings;

constexpr int kBatches = 4;

/// Enough steps to record the graphs, and more of them if they are short, for the clocks to settle.
int gpu_warm_up(parallel::Rank& rank, const plan::Decision& decision) {
  constexpr double kSeconds = 0.05;
  constexpr double kMostSteps = 16;
  const int more = rank.index == 0
                       ? static_cast<int>(std::min(kSeconds / decision.step_seconds, kMostSteps))
                       : 0;
  return kBatches + std::stoi(rank.control.broadcast(std::to_string(more)));
}

void bench_rank(parallel::Rank& offered, const plan::Task& task) {
  const Settings& settings = task.settings();
  // The batches have one shape, so one of them is enough to plan by.
  Engine engine(offered, settings, task.model(), task.limits(), task.facts(),
                task.batches().first(1), plan::kEndless);
  if (engine.released()) return;
  parallel::Rank& rank = engine.rank();
  if (rank.index == 0) engine.report();
  const bool gpu = rank.device.info().asynchronous;
  const parallel::Measurement result = parallel::time_updates(
      rank, engine.executor(), {task.model(), engine.options(), task.batches()},
      {.warm_up = gpu ? gpu_warm_up(rank, engine.decision()) : 1,
       .rounds = settings.rounds,
       .steps = settings.steps_per_round.value_or(gpu ? 20 : 1)});
  if (rank.index > 0) return;

  if (result.skipped > 0) {
    report::warn(fmt::format("{} timed updates overflowed and were skipped", result.skipped));
  }
  const double wps =
      1.0 * settings.batch_size * (settings.src_len + settings.tgt_len) / result.median();
  if (!settings.json) {
    report::print(fmt::format(
        "{:.3f} ms a step, {:.0f} words/s, {:.1f} MiB at the peak, {:.1f} MiB exchanged a step\n",
        result.median() * 1e3, wps, result.memory_bytes / 0x1p20, result.exchanged_bytes / 0x1p20));
    return;
  }
  store::Record record{
      {"preset", settings.preset},
      {"batch_size", std::int64_t{settings.batch_size}},
      {"step_ms", result.median() * 1e3},
      {"wps", wps},
      {"fastest_step_ms", result.step_seconds.front() * 1e3},
      {"slowest_step_ms", result.step_seconds.back() * 1e3},
      {"loss", result.loss},
      {"device", rank.device.info().name},
      {"precision", std::string(engine.options().precision_name())},
      {"communicator", rank.communicator.name()},
      {"peak_memory_bytes", result.memory_bytes},
      {"exchanged_bytes_per_step", result.exchanged_bytes},
      {"plan", store::NestedJson{engine.decision().plan_json}},
  };
  if (gpu) {
    const std::optional<plan::LstmTrial>& trial = engine.decision().lstm_trial;
    record.set("lstm_kernels", trial ? std::string(trial->flag()) : settings.lstm_kernels);
  }
  report::print(record.line());
}

}  // namespace

void bench(const settings::Request& request, const std::vector<std::string>& command) {
  const Settings settings = request.resolve();
  const plan::Task task(settings, kBatches);
  parallel::JobOptions job = settings::job_options(settings, command);
  if (!parallel::placement()) settings::fit_job_to_plan(job, settings, task.model(), task.limits());
  parallel::run_job(job, [&](parallel::Rank& rank) { bench_rank(rank, task); });
}

}  // namespace baton::train
