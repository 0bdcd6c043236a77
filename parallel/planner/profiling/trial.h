#pragma once

#include <tuple>
#include <vector>

#include "parallel/planner/profiling/workload.h"

namespace baton::parallel {

/// How many updates a measurement takes.
struct TrialLength {
  int warm_up = 0;
  int rounds = 0;
  int steps = 0;  ///< In each round.
  /// Plans that are compared take turns this often, so that a drift in speed affects them alike.
  int sittings = 1;

  int length() const { return sittings * (warm_up + rounds * (steps + 1)); }
};

inline auto fields_of(TrialLength& length) {
  return std::tie(length.warm_up, length.rounds, length.steps, length.sittings);
}

/// Enough to record each batch's graphs, and then whole turns through the batches for about
/// `seconds`, if a step takes `step_seconds`.
TrialLength trial_length_for(const Workload& workload, const DeviceInfo& device,
                             double step_seconds, double seconds);

struct Measurement {
  std::vector<double> step_seconds;  ///< One for each round, ascending, by rank 0's device.
  double loss = 0;                   ///< For a sentence, in the last round.
  std::int64_t exchanged_bytes = 0;  ///< For a step.
  std::int64_t skipped = 0;
  std::int64_t memory_bytes = 0;  ///< The most that any rank holds.

  double median() const;
};

/// One sitting: times real updates on the batches in turn. Every rank calls it.
Measurement time_updates(Rank& rank, Executor& executor, const Workload& workload,
                         const TrialLength& trial_length);

}  // namespace baton::parallel
