#include <algorithm>
#include <cmath>

#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {

void run(const op::ShardSums& sums) {
  const op::LogitShard& shard = sums.shard;
  for (std::int64_t r = 0; r < shard.logits.rows; ++r) {
    double peak = -HUGE_VAL;
    for (std::int64_t w = 0; w < shard.words; ++w) peak = std::max(peak, get(shard.logits, r, w));
    double sum = 0;
    double chosen = 0;
    for (std::int64_t w = 0; w < shard.words; ++w) {
      sum += std::exp(get(shard.logits, r, w) - peak);
      if (shard.first_word + w == get_int(shard.labels, r)) chosen = get(shard.logits, r, w);
    }
    set(sums.sums, r, 0, peak);
    set(sums.sums, r, 1, sum);
    set(sums.sums, r, 2, chosen);
  }
}

void run(const op::JoinShards& join) {
  for (std::int64_t r = 0; r < join.parts.rows; ++r) {
    double peak = -HUGE_VAL;
    for (std::int64_t k = 0; k < join.parts.cols; k += op::kRowSums) {
      peak = std::max(peak, get(join.parts, r, k));
    }
    double sum = 0;
    double chosen = 0;
    for (std::int64_t k = 0; k < join.parts.cols; k += op::kRowSums) {
      sum += get(join.parts, r, k + 1) * std::exp(get(join.parts, r, k) - peak);
      chosen += get(join.parts, r, k + 2);
    }
    set(join.sums, r, 0, peak);
    set(join.sums, r, 1, sum);
    set(join.sums, r, 2, chosen);
    set(join.losses, 0, r, get_int(join.labels, r) < 0 ? 0 : peak + std::log(sum) - chosen);
  }
}

void run(const op::ShardGradient& gradient) {
  const op::LogitShard& shard = gradient.shard;
  const double factor = double{gradient.step->loss_weight} * gradient.state->loss_scale;
  const double smoothing = gradient.label_smoothing;
  for (std::int64_t r = 0; r < shard.logits.rows; ++r) {
    const std::int64_t label = get_int(shard.labels, r);
    for (std::int64_t w = 0; w < shard.logits.cols; ++w) {
      const double probability =
          std::exp(get(shard.logits, r, w) - get(gradient.sums, r, 0)) / get(gradient.sums, r, 1);
      const double target =
          smoothing / gradient.vocabulary + (shard.first_word + w == label ? 1 - smoothing : 0);
      set(shard.logits, r, w, label >= 0 && w < shard.words ? factor * (probability - target) : 0);
    }
  }
}

}  // namespace baton::reference
