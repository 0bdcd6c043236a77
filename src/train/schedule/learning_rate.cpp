#include "src/train/schedule/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace baton::train {

LearningRate::LearningRate(const settings::Settings& settings)
    : base_(settings.learning_rate.value()),
      lowest_(std::min(settings.min_learning_rate, base_)),
      decay_(settings::choice<Decay>("decay_scheme", settings.decay_scheme)),
      linear_warmup_(settings.warmup_scheme == "linear"),
      warmup_steps_(settings.warmup_steps),
      total_steps_(settings.num_train_steps),
      plateau_factor_(settings.plateau_factor) {}

double LearningRate::at(std::int64_t step, std::int64_t cuts) const {
  return warmup(step) * std::max(decayed(step, cuts), lowest_);
}

double LearningRate::warmup(std::int64_t step) const {
  if (step >= warmup_steps_) return 1;
  const auto steps = static_cast<double>(warmup_steps_);
  return linear_warmup_ ? (step + 1) / steps : std::pow(0.01, (steps - step) / steps);
}

double LearningRate::decayed(std::int64_t step, std::int64_t cuts) const {
  switch (decay_) {
    case Decay::kNone:
      return base_;
    case Decay::kLuong234:
      return halved(step, total_steps_ * 2 / 3, 4);
    case Decay::kLuong5:
      return halved(step, total_steps_ / 2, 5);
    case Decay::kLuong10:
      return halved(step, total_steps_ / 2, 10);
    case Decay::kInverseSqrt:
      return base_ * std::sqrt(std::min(warmup_steps_ / (step + 1.0), 1.0));
    case Decay::kCosine: {
      if (step <= warmup_steps_) return base_;
      const double done =
          static_cast<double>(step - warmup_steps_) / (total_steps_ - warmup_steps_);
      return std::lerp(lowest_, base_, (1 + std::cos(std::numbers::pi * done)) / 2);
    }
    case Decay::kPlateau:
      return base_ * std::pow(plateau_factor_, cuts);
  }
  return base_;
}

double LearningRate::halved(std::int64_t step, std::int64_t start, int stages) const {
  if (step < start) return base_;
  // tensorflow/nmt divides by zero in a very short run.
  const std::int64_t period = std::max<std::int64_t>((total_steps_ - start) / stages, 1);
  return std::ldexp(base_, -static_cast<int>((step - start) / period));
}

}  // namespace baton::train
