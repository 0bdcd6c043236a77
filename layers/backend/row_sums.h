#pragma once

#include "layers/backend/ops.h"

/// What the CPU and the GPU both make of a softmax row's sums (see op::kRowSums).
namespace baton {

/// One row of op::JoinShards. Returns its loss.
BATON_SHARED float join_sums(const float* parts, std::int64_t count, float* sums,
                             std::int64_t width) {
  const bool twins = width == op::kPairSums;
  float peak = parts[0];
  for (std::int64_t k = width; k < count; k += width) peak = fmaxf(peak, parts[k]);
  float sum = 0;
  float chosen = 0;
  float differences = 0;
  for (std::int64_t k = 0; k < count; k += width) {
    const float scale = expf(parts[k] - peak);
    sum += parts[k + 1] * scale;
    chosen += parts[k + 2];
    if (twins) differences += parts[k + 3] * scale;
  }
  sums[0] = peak;
  sums[1] = sum;
  sums[2] = chosen;
  if (twins) sums[3] = differences;
  return (logf(sum) - (chosen - peak)) * (twins ? 0.5F : 1.0F);
}

struct Twin {
  BATON_SHARED explicit Twin(const float* sums)
      : peak(sums[0]), inverse_sum(1 / sums[1]), mean_difference(sums[3] / sums[1]) {}

  float peak;
  float inverse_sum;
  float mean_difference;  ///< Of its logits from the other's, under its own distribution.
};

/// The constants of op::PairGradient.
struct TwinFactors {
  BATON_SHARED explicit TwinFactors(const op::PairGradient& op)
      : entropy(op.plain.step->loss_weight * op.plain.state->loss_scale / 2),
        divergence(entropy * op.weight / 2),
        spread(entropy * op.plain.label_smoothing / static_cast<float>(op.plain.vocabulary)),
        label(entropy * (1 - op.plain.label_smoothing)) {}

  /// For a word to which this twin gives the probability p and the other q, and whose logit is
  /// larger here by `difference`. At the label, `label` has yet to be subtracted.
  BATON_SHARED float gradient(const Twin& twin, float p, float q, float difference) const {
    return entropy * p - spread + divergence * (p * (difference - twin.mean_difference) + (p - q));
  }

  float entropy;
  float divergence;
  float spread;
  float label;
};

}  // namespace baton
