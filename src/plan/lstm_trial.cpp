#include "src/plan/lstm_trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/base/input_error.h"
#include "layers/backend/gpu/kernel_choice.h"
#include "parallel/comm/encoding.h"
#include "parallel/planner/profiling/trial.h"
#include "src/base/console.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/plan/cache.h"
#include "src/plan/job_memory.h"

namespace baton::plan {
namespace {

using parallel::Rank;
using parallel::Workload;
using settings::Settings;

constexpr const char* kFile = "kernels.json";
constexpr double kTrialSeconds = 0.1;
/// cuDNN takes more memory and rounds more, so it has to win by more than a trial's noise.
constexpr double kWinningRatio = 0.97;

bool on_any_rank(Rank& rank, bool here) {
  return std::ranges::count(rank.control.all_gather(here ? "yes" : ""), "yes") > 0;
}

/// Unlike the cache's key, they hold on another machine with such cards, and for another build.
std::string conditions_of(Rank& rank, const Workload& workload, const parallel::Plan& plan) {
  const std::vector<std::string> cards = rank.control.gather(rank.device.info().name);
  const BatchLimits& limits = workload.options.limits;
  return digest(fmt::format("{}\n{}\n{} {} {} {} {}\n{}", fmt::join(cards, "\n"),
                            workload.subject(), workload.options.precision_name(), limits.sentences,
                            limits.source_words, limits.target_words, limits.positions,
                            parallel::to_json(plan, workload.model)));
}

std::optional<LstmTrial> of_earlier_run(const std::filesystem::path& folder,
                                        const std::string& conditions) {
  if (folder.empty() || !std::filesystem::exists(folder / kFile)) return std::nullopt;
  try {
    const store::Record record = store::Record::read(folder / kFile);
    if (record.text("conditions") != conditions) return std::nullopt;
    return LstmTrial{record.number("baton_step_ms").value_or(0) / 1e3,
                     record.number("mixed_step_ms").value_or(0) / 1e3,
                     record.text("lstm_kernels") == "mixed", conditions,
                     LstmTrial::Source::kEarlierRun};
  } catch (const data::InputError& damage) {
    report::notice(fmt::format("the LSTM kernels are chosen again: {}", damage.what()));
    return std::nullopt;
  }
}

LstmTrial from_times(double baton, double mixed, const std::string& conditions,
                     LstmTrial::Source source) {
  return {baton, mixed, mixed > 0 && mixed < kWinningRatio * baton, conditions, source};
}

LstmTrial time_both(Rank& rank, const UpdateTimer& timer, const std::string& conditions) {
  gpu::KernelRecord* const record = rank.device.kernel_record();
  if (record != nullptr) record->take();
  rank.device.use_lstm_kernels(LstmKernels::kBaton);
  const double baton = timer();
  const bool stepped =
      record != nullptr && std::ranges::count(record->take(), gpu::Kernel::kStepwiseLstm) > 0;
  double mixed = 0;
  if (on_any_rank(rank, stepped)) {
    rank.device.use_lstm_kernels(LstmKernels::kMixed);
    mixed = timer();
  }
  return from_times(baton, mixed, conditions, LstmTrial::Source::kTimed);
}

}  // namespace

double time_plan(Rank& rank, const Workload& workload, const parallel::Plan& plan,
                 double step_seconds) {
  parallel::TrialLength length;
  if (rank.index == 0) {
    length = parallel::trial_length_for(workload, rank.device.info(), step_seconds, kTrialSeconds);
  }
  length = parallel::from_rank_0(rank.control, length);
  parallel::TrainingOptions options = workload.options;
  options.traced_updates = 0;
  const std::unique_ptr<parallel::Executor> executor =
      try_executor(rank, workload.model, plan, options, "a choice of LSTM kernels");
  return executor ? parallel::time_updates(rank, *executor, workload, length).median() : 0;
}

std::optional<LstmTrial> choose_lstm_kernels(Rank& rank, const Settings& settings,
                                             const Workload& workload, const parallel::Plan& plan,
                                             const UpdateTimer& timer) {
  const bool asked = settings.lstm_kernels == "auto" && rank.device.kernel_record() != nullptr;
  if (!parallel::from_rank_0(rank.control, asked)) return std::nullopt;
  const std::string conditions = conditions_of(rank, workload, plan);
  const std::string circumstances = describe_circumstances(rank, settings, workload);

  std::optional<LstmTrial> trial;
  std::optional<Cache> cache;
  if (rank.index == 0) {
    trial = of_earlier_run(settings.out_dir, conditions);
    if (!trial && settings.profile_cache != "off") cache.emplace(circumstances + conditions);
  }
  if (cache && settings.profile_cache == "use") {
    if (const Timings known = cache->read();
        known.trials.contains("baton") && known.trials.contains("mixed")) {
      trial = from_times(known.trials.at("baton"), known.trials.at("mixed"), conditions,
                         LstmTrial::Source::kCache);
    }
  }
  if (!parallel::from_rank_0(rank.control, trial.has_value())) {
    trial = time_both(rank, timer, conditions);
    // What has not fitted may fit next time.
    if (cache && trial->baton_seconds > 0 && trial->mixed_seconds > 0) {
      cache->write({.trials = {{"baton", trial->baton_seconds}, {"mixed", trial->mixed_seconds}}});
    }
  }
  const bool mixed = parallel::from_rank_0(rank.control, trial && trial->mixed);
  rank.device.use_lstm_kernels(mixed ? LstmKernels::kMixed : LstmKernels::kBaton);
  return rank.index == 0 ? trial : std::nullopt;
}

void save_lstm_trial(const std::optional<LstmTrial>& trial, const std::filesystem::path& folder) {
  if (!trial) {
    std::filesystem::remove(folder / kFile);
    return;
  }
  const store::Record record{{"lstm_kernels", std::string(trial->flag())},
                             {"baton_step_ms", trial->baton_seconds * 1e3},
                             {"mixed_step_ms", trial->mixed_seconds * 1e3},
                             {"conditions", trial->conditions}};
  store::replace_file(folder / kFile, record.pretty());
}

std::string describe(const LstmTrial& trial) {
  if (trial.mixed_seconds == 0) {
    return fmt::format("{} (cuDNN was not timed: no layer runs step by step, or memory is short)",
                       trial.flag());
  }
  constexpr const char* kSources[] = {"", ", by the cache", ", in an earlier run in this folder"};
  return fmt::format("{} (an update took {:.2f} ms with mixed and {:.2f} ms with baton{})",
                     trial.flag(), trial.mixed_seconds * 1e3, trial.baton_seconds * 1e3,
                     kSources[static_cast<int>(trial.source)]);
}

}  // namespace baton::plan
