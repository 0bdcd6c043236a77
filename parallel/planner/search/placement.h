#pragma once

#include <functional>
#include <vector>

#include "parallel/planner/search/search.h"

namespace baton::parallel {

/// Stages that all have the same number of replicas.
struct Grid {
  int stages = 2;
  int replicas = 1;
  double rival_seconds = 0;  ///< The best step so far on at most as many ranks.
};

/// For each grid that has a chance against its rival, the best few wavefronts: their slices, shards
/// and micro-batches, and the stage of each block. The same inputs give the same plans.
std::vector<Plan> promising_wavefronts(Predictor& predictor, const Constraints& constraints,
                                       const std::vector<Grid>& grids,
                                       const std::function<void()>& progress);

}  // namespace baton::parallel
