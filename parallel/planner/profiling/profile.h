#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "parallel/plan/costs.h"
#include "parallel/planner/hardware/topology.h"

namespace baton::parallel {

/// Seconds for the passes over several blocks at once, in which blocks may run side by side.
struct RangeTimes {
  BlockRange blocks;
  BlockCost passes;
  double backward = 0;  ///< Both backward passes as one.
};

/// Seconds for one micro-batch of some size.
struct SizeTimes {
  Costs blocks;
  std::vector<RangeTimes> ranges;  ///< Empty where nothing overlaps.
};

/// How long one kind of device takes over one model. All times are means over a workload's batches.
struct Profile {
  std::string device;
  int cores = 0;
  int compute_capability = 0;  ///< Zero for a CPU.
  std::size_t memory_bytes = 0;
  std::string subject;   ///< What was timed: see `Workload::subject`.
  double positions = 0;  ///< Of the workload.

  /// By the mean number of sentences in a micro-batch. They leave `launch` out.
  std::map<double, SizeTimes> sizes;
  /// By block: what each slice of time after the first adds to a pass. Empty if it was not timed.
  Costs slice_costs;
  double launch = 0;  ///< To begin a stretch of compute.
  double feed = 0;    ///< To bring a batch to the device.
  double norm = 0;    ///< For each element.
  double update = 0;  ///< For each element.

  std::optional<Topology> topology;  ///< If the job that was profiled had several ranks.

  /// Between and beyond the sizes that there are, times follow straight lines.
  SizeTimes times_at(double sentences) const;
};

/// Reading throws std::invalid_argument with what is wrong.
std::string to_json(const Profile& profile);
Profile profile_from_json(std::string_view text);

}  // namespace baton::parallel
