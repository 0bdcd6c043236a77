#pragma once

#include <vector>

#include "layers/model/model.h"

namespace baton::parallel {

/// What each pass of a block costs, in any one unit: operations, or measured seconds.
struct BlockCost {
  double forward = 0;
  double backward_input = 0;
  double backward_weights = 0;

  double total() const { return forward + backward_input + backward_weights; }
};

/// By block.
using Costs = std::vector<BlockCost>;

BlockCost sum(const Costs& costs, BlockRange range);

/// The floating-point operations of each block on the largest batch. It needs no device, and gives
/// the same on every rank.
Costs count_operations(const Model& model, const BatchLimits& limits);

}  // namespace baton::parallel
