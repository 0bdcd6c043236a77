#pragma once

#include <functional>

#include "parallel/planner/profiling/profile.h"
#include "parallel/planner/profiling/workload.h"

namespace baton::parallel {

struct ProfilerOptions {
  std::size_t memory = 0;          ///< The most that it may allocate.
  bool exact = false;              ///< The device is a model, so one run of anything is enough.
  std::function<void()> progress;  ///< Optional. Called between measurements.
  bool slices = false;             ///< Also time the blocks in slices of time.
};

/// Adds to a profile, which may be empty, the sizes of micro-batch that these counts give, and
/// returns whether it has changed. A model that does not fit is timed a range of blocks at a time.
/// It leaves out sizes at which one block does not fit, and those that would take seconds.
bool profile_blocks(Profile& profile, const Workload& workload, Device& device,
                    std::vector<int> micro_batch_counts, const ProfilerOptions& options);

/// Times the job's links, and how much its ranks slow each other. Every rank calls it with the same
/// arguments, and gets the same result. The ranks compute on one of `micro_batches` parts.
Topology profile_topology(Rank& rank, const Workload& workload, std::size_t memory,
                          int micro_batches);

}  // namespace baton::parallel
