#pragma once

#include <cstdint>

#include "src/settings/settings.h"

namespace baton::train {

/// The rate of each update, by tensorflow/nmt's formulas for warm-up and decay.
class LearningRate {
 public:
  explicit LearningRate(const settings::Settings& settings);

  /// For the update that follows `step` earlier ones.
  double at(std::int64_t step) const;

 private:
  double base_;
  std::int64_t warmup_steps_;
  std::int64_t decay_start_ = 0;
  std::int64_t steps_per_halving_ = 0;  // Zero without decay.
};

}  // namespace baton::train
