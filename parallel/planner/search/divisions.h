#pragma once

#include <vector>

#include "parallel/planner/search/predictor.h"

namespace baton::parallel {

/// Stages and a number of micro-batches, with a rough idea of a step's seconds.
struct Division {
  Plan plan;
  double estimate = 0;
};

/// The few most promising ways to divide the model among each number of ranks, in each strategy.
/// There are far too many ways to simulate them all. With a budget, stages that are sure not to fit
/// in it are passed over.
std::vector<Division> promising_divisions(Predictor& predictor, int most_ranks, int micro_batches,
                                          const MemoryBudget* budget);

}  // namespace baton::parallel
