#pragma once

#include <array>
#include <vector>

#include "parallel/planner/profiling/profile.h"

namespace baton::parallel {

/// The seconds of a pass over any range of blocks, for one size of micro-batch.
///
/// On a GPU, blocks that do not depend on each other run side by side. So a pass takes between its
/// longest chain of dependent blocks and the sum of all. How far between is learnt from the ranges
/// that were timed as a whole.
class PassTimes {
 public:
  /// All times are multiplied by `scale`.
  PassTimes(const Model& model, SizeTimes times, double scale);

  /// `kind` is one of the four passes.
  double seconds(Action::Kind kind, BlockRange range) const;

 private:
  static constexpr int kPasses = 4;

  struct Bounds {
    double chain = 0;
    double sum = 0;
  };
  struct Overlap {
    double serial = 1;  ///< The share of the work beside the chain that still adds to it.
    double factor = 1;  ///< For what that cannot explain.
  };

  Bounds bounds(Action::Kind kind, BlockRange range) const;
  Overlap calibrate(Action::Kind kind) const;

  const Model& model_;
  SizeTimes times_;
  std::array<Overlap, kPasses> overlaps_;
  mutable std::vector<double> known_;  // By pass, begin and end. Negative until it is asked for.
};

}  // namespace baton::parallel
