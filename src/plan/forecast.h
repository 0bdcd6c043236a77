#pragma once

#include "src/plan/planning.h"
#include "src/plan/task.h"

// Planning that times nothing, and so needs no device.

namespace baton::plan {

/// For the hardware that --cluster names or that --profile was taken on. With both, the cluster
/// gives the links, and the profile gives the devices.
Planning forecast(const Task& task);

/// The block times of a card, from its model.
parallel::Profile modelled_profile(const parallel::Workload& workload, Device& modelled,
                                   const std::vector<int>& micro_batch_counts, bool slices = false);

}  // namespace baton::plan
