#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "parallel/planner/hardware/card.h"
#include "parallel/planner/hardware/topology.h"

namespace baton::parallel {

/// Hardware that is described, and not at hand.
struct Cluster {
  Card card;
  Topology topology;
  std::string links;  ///< In words, such as "4 machines, 10 GbE".
};

/// For a name such as "8xa100-nvlink" or "4x1xv100-10gbe": [machines x] cards x card - link.
/// Nothing if the name is not one of those.
std::optional<Cluster> cluster_preset(std::string_view name);
/// What names there are, for messages.
std::string describe_cluster_presets();

/// Throws std::invalid_argument with what is wrong. docs/planner.md has the format.
Cluster cluster_from_json(std::string_view text);

}  // namespace baton::parallel
