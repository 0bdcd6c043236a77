#pragma once

#include <cstdint>

#include "src/settings/settings.h"

namespace baton::train {

/// The rate of each update. docs/training.md has the formulas.
class LearningRate {
 public:
  explicit LearningRate(const settings::Settings& settings);

  /// For the update that follows `step` earlier ones, and `cuts` by the plateau schedule.
  double at(std::int64_t step, std::int64_t cuts = 0) const;

 private:
  enum class Decay : std::uint8_t {
    kNone,
    kLuong234,
    kLuong5,
    kLuong10,
    kInverseSqrt,
    kCosine,
    kPlateau,
  };

  double warmup(std::int64_t step) const;
  double decayed(std::int64_t step, std::int64_t cuts) const;
  double halved(std::int64_t step, std::int64_t start, int stages) const;

  double base_;
  double lowest_;
  Decay decay_;
  bool linear_warmup_;
  std::int64_t warmup_steps_;
  std::int64_t total_steps_;
  double plateau_factor_;
};

}  // namespace baton::train
