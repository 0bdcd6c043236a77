#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "parallel/planner/profiling/workload.h"
#include "src/settings/settings.h"

// --lstm_kernels=auto. Whole updates are timed, and not layers on their own: layers share a card
// with each other and with the weight gradients, and a graph hides the launches of both paths.

namespace baton::plan {

struct LstmTrial {
  enum class Source : std::uint8_t { kTimed, kCache, kEarlierRun };

  /// Of an update. They are zero for what did not fit in memory, and for `mixed` also if that would
  /// have given cuDNN nothing to do.
  double baton_seconds = 0;
  double mixed_seconds = 0;
  bool mixed = false;      ///< The choice.
  std::string conditions;  ///< A digest of the cards' names, the model, the limits and the plan.
  Source source = Source::kTimed;

  /// The value of --lstm_kernels that makes the same choice.
  const char* flag() const { return mixed ? "mixed" : "baton"; }
};

/// Every rank calls it. It gives rank 0 the seconds of an update with the devices' present kernels,
/// and all ranks zero if that does not fit in memory.
using UpdateTimer = std::function<double()>;

/// The real timer, for a plan whose step rank 0 expects to take about `step_seconds`.
double time_plan(parallel::Rank& rank, const parallel::Workload& workload,
                 const parallel::Plan& plan, double step_seconds);

/// If rank 0 has a GPU and --lstm_kernels=auto, sets the devices of all ranks to the same kernels,
/// and tells rank 0 why. The choice of an earlier run in --out_dir holds if the conditions are the
/// same, and after that the cache's. Every rank calls it, before it has an executor.
std::optional<LstmTrial> choose_lstm_kernels(parallel::Rank& rank,
                                             const settings::Settings& settings,
                                             const parallel::Workload& workload,
                                             const parallel::Plan& plan, const UpdateTimer& timer);

/// Writes or removes the folder's kernels.json.
void save_lstm_trial(const std::optional<LstmTrial>& trial, const std::filesystem::path& folder);

/// Such as "mixed (an update took 3.10 ms with mixed and 4.73 ms with baton)".
std::string describe(const LstmTrial& trial);

}  // namespace baton::plan
