#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "src/plan/job_planner.h"
#include "src/plan/lstm_trial.h"

namespace baton::plan {

/// The plan that a job will run. All but the plan itself is on rank 0 only.
struct Decision {
  parallel::Plan plan;
  double step_seconds = 0;              ///< As predicted.
  std::string plan_json;                ///< With its predicted time.
  std::string planning_json;            ///< The ranking that the plan comes from, if any.
  std::string reason;                   ///< Empty if there was nothing to decide.
  std::string kernel_advice;            ///< Empty unless the run misses a fused kernel.
  std::optional<LstmTrial> lstm_trial;  ///< With --lstm_kernels=auto on a GPU.

  /// Writes plan.json, and writes or removes planning.json and kernels.json.
  void save(const std::filesystem::path& folder) const;
};

/// For a run of this many steps. Every rank calls it, and ranks that differ in `facts` are refused.
/// No plan is timed for a job of one rank, or if a file gives it.
Decision decide(parallel::Rank& rank, const settings::Settings& settings,
                const parallel::Workload& workload, settings::Facts facts, std::int64_t steps);

}  // namespace baton::plan
