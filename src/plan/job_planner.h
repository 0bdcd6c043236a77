#pragma once

#include <limits>

#include "parallel/planner/profiling/trial.h"
#include "src/plan/planning.h"

namespace baton::plan {

/// As the length of a run: so long that any amount of planning pays.
inline constexpr std::int64_t kEndless = std::numeric_limits<std::int32_t>::max();

struct Purpose {
  std::int64_t steps = kEndless;  ///< Of the run. A short one is not worth trials.
  bool thorough = false;          ///< See PlanSearch.
  int more_finalists = 0;
};

/// Refuses ranks that differ in `facts`, their precision, or the flags that bear on the plan.
void require_same_request(parallel::Rank& rank, const settings::Settings& settings,
                          const parallel::Workload& workload, settings::Facts facts);

/// Profiles the job's devices and links unless that is cached, searches, and runs the close
/// candidates. Every rank calls it, and rank 0 gets the findings.
std::optional<Planning> plan_job(parallel::Rank& rank, const settings::Settings& settings,
                                 const parallel::Workload& workload, const Purpose& purpose);

/// Rank 0's.
parallel::Plan share_plan(parallel::Rank& rank, const Model& model, const parallel::Plan& plan);

/// Runs rank 0's plans in turn, each from the same weights and by rank 0's trial length. Every
/// rank calls it. A plan that runs out of memory gets a measurement with no steps.
std::vector<parallel::Measurement> run_plans(parallel::Rank& rank,
                                             const parallel::Workload& workload,
                                             const std::vector<parallel::Plan>& plans,
                                             parallel::TrialLength trial_length);

/// Such as "GPU", for a job with these settings.
std::string device_noun(const settings::Settings& settings, const DeviceInfo& device);

}  // namespace baton::plan
