#pragma once

#include <span>
#include <vector>

#include "parallel/plan/pass_graph.h"

namespace baton::parallel {

/// When each rank of a wavefront runs its passes and transfers, in the timing's unit.
struct Timetable {
  struct Entry {
    int node = 0;
    int micro_batch = 0;
    double begin = 0;
    double end = 0;
  };

  struct Crossing {
    double begin = 0;
    double end = 0;
  };

  std::vector<Route> routes;
  std::vector<std::vector<Entry>> ranks;  ///< Each in order.
  std::vector<Crossing> crossings;        ///< By micro-batch, by route, and then there and back.
  double length = 0;
  int most_transfers = 0;  ///< That any one rank takes part in.
  std::size_t effort = 0;  ///< The passes and transfers that were placed.

  const Crossing& crossing(int micro_batch, int route, bool back) const {
    return crossings[2 * (micro_batch * routes.size() + route) + (back ? 1 : 0)];
  }
};

/// Whenever a rank is free, it takes the pass of the oldest micro-batch that has the longest chain
/// of work behind it, and a link takes its transfers by the same rule. Under the deferred schedule,
/// weight gradients get what time is left over. There are at most as many micro-batches under way
/// as the plan has ranks.
///
/// The graph has the plan's slices and shards. `timing` counts in place of the plan's own. Ranks
/// begin at `busy_until`, or else at zero.
Timetable list_schedule(const PassGraph& graph, const Plan& plan, const Timing& timing,
                        std::span<const double> busy_until = {});

}  // namespace baton::parallel
