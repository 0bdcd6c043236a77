#include "src/train/learning_rate.h"

#include <algorithm>
#include <cmath>

namespace baton::train {

LearningRate::LearningRate(const settings::Settings& settings)
    : base_(settings.learning_rate.value()), warmup_steps_(settings.warmup_steps) {
  const std::string& scheme = settings.decay_scheme;
  if (scheme.empty()) return;
  const std::int64_t total = settings.num_train_steps;
  const int stages = scheme == "luong234" ? 4 : scheme == "luong5" ? 5 : 10;
  decay_start_ = scheme == "luong234" ? total * 2 / 3 : total / 2;
  // tensorflow/nmt divides by zero in a very short run.
  steps_per_halving_ = std::max<std::int64_t>((total - decay_start_) / stages, 1);
}

double LearningRate::at(std::int64_t step) const {
  double rate = base_;
  if (step < warmup_steps_) {
    rate *= std::pow(0.01, static_cast<double>(warmup_steps_ - step) / warmup_steps_);
  }
  if (steps_per_halving_ > 0 && step >= decay_start_) {
    rate = std::ldexp(rate, -static_cast<int>((step - decay_start_) / steps_per_halving_));
  }
  return rate;
}

}  // namespace baton::train
