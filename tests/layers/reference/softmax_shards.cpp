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
    if (sums.sums.cols != op::kPairSums) continue;
    double differences = 0;
    for (std::int64_t w = 0; w < shard.words; ++w) {
      const double logit = get(shard.logits, r, w);
      differences += std::exp(logit - peak) * (logit - get(shard.logits, r ^ 1, w));
    }
    set(sums.sums, r, 3, differences);
  }
}

void run(const op::JoinShards& join) {
  const std::int64_t width = join.sums.cols;
  const bool twins = width == op::kPairSums;
  for (std::int64_t r = 0; r < join.parts.rows; ++r) {
    double peak = -HUGE_VAL;
    for (std::int64_t k = 0; k < join.parts.cols; k += width) {
      peak = std::max(peak, get(join.parts, r, k));
    }
    double sum = 0;
    double chosen = 0;
    double differences = 0;
    for (std::int64_t k = 0; k < join.parts.cols; k += width) {
      if (twins) differences += get(join.parts, r, k + 3) * std::exp(get(join.parts, r, k) - peak);
      sum += get(join.parts, r, k + 1) * std::exp(get(join.parts, r, k) - peak);
      chosen += get(join.parts, r, k + 2);
    }
    set(join.sums, r, 0, peak);
    set(join.sums, r, 1, sum);
    set(join.sums, r, 2, chosen);
    if (twins) set(join.sums, r, 3, differences);
    const double loss = (peak + std::log(sum) - chosen) / (twins ? 2 : 1);
    set(join.losses, 0, r, get_int(join.labels, r) < 0 ? 0 : loss);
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

void run(const op::PairGradient& pair) {
  const op::LogitShard& shard = pair.plain.shard;
  const Matrix logits(shard.logits);
  const Matrix sums(pair.plain.sums);
  const auto probability = [&](std::int64_t r, std::int64_t w) {
    return std::exp(logits(r, w) - sums(r, 0)) / sums(r, 1);
  };
  const double factor = double{pair.plain.step->loss_weight} * pair.plain.state->loss_scale;
  run(pair.plain);
  for (std::int64_t r = 0; r < logits.rows; ++r) {
    for (std::int64_t w = 0; w < shard.words && get_int(shard.labels, r) >= 0; ++w) {
      const double p = probability(r, w);
      const double own = p * (logits(r, w) - logits(r ^ 1, w) - sums(r, 3) / sums(r, 1));
      const double other = p - probability(r ^ 1, w);
      set(shard.logits, r, w,
          (get(shard.logits, r, w) + factor * pair.weight * (own + other) / 2) / 2);
    }
  }
}

}  // namespace baton::reference
