#pragma once

#include <cstdint>
#include <vector>

#include "parallel/metering/usage.h"
#include "src/base/json.h"

namespace baton::report {

/// A journal with a RunTimes for each checkpoint, from which a resumed run carries on.
inline constexpr const char* kTimesFile = "times.jsonl";

/// The time that a run has taken up to some step, over all its starts.
struct RunTimes {
  std::int64_t starts = 0;
  double seconds = 0;        ///< Of wall time, without start-up.
  double train_seconds = 0;  ///< Without evaluation and saving too.
  std::int64_t words = 0;
  /// A start adds to this only when it ends, and so not if it is killed.
  std::vector<parallel::TimeSpent> ranks;

  /// Whatever the record lacks counts as zero.
  static RunTimes from(const store::Record& record);
  store::Record at_step(std::int64_t step) const;

  /// Adds the time in `ranks` to a later start's. If that has another number of ranks, each of them
  /// gets the mean.
  void add_ranks_to(parallel::Usage& later) const;
};

}  // namespace baton::report
