#include <algorithm>
#include <array>
#include <cmath>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

constexpr std::int64_t kCostOfLogit = 4;

/// The label's column in the shard, or -1.
std::int64_t column_of_label(const op::LogitShard& shard, std::int64_t row) {
  const std::int64_t col = ints_of(shard.labels)[row] - shard.first_word;
  return col >= 0 && col < shard.words ? col : -1;
}

BATON_VECTORISED void sum_row(const float* logits, std::int64_t words, float* sums) {
  const float peak = sums[0] = max_of(logits, words);
  sums[1] = sum_of(words, [=](std::int64_t i) { return fast_exp(logits[i] - peak); });
}

BATON_VECTORISED void differentiate(float* logits, std::int64_t words, float peak, float each,
                                    float spread) {
  generate(logits, words,
           [=](std::int64_t i) { return fast_exp(logits[i] - peak) * each - spread; });
}

}  // namespace

void run(const op::ShardSums& sums) {
  const op::LogitShard& shard = sums.shard;
  parallel_for(shard.logits.rows, kCostOfLogit * shard.words, [&](std::int64_t row) {
    const float* logits = row_of(shard.logits, row);
    float* to = row_of(sums.sums, row);
    sum_row(logits, shard.words, to);
    const std::int64_t label = column_of_label(shard, row);
    to[2] = label < 0 ? 0 : logits[label];
  });
}

void run(const op::JoinShards& join) {
  for (std::int64_t row = 0; row < join.parts.rows; ++row) {
    const float* parts = row_of(join.parts, row);
    float peak = -kInfinity;
    for (std::int64_t k = 0; k < join.parts.cols; k += op::kRowSums) {
      peak = std::max(peak, parts[k]);
    }
    float sum = 0;
    float chosen = 0;
    for (std::int64_t k = 0; k < join.parts.cols; k += op::kRowSums) {
      sum += parts[k + 1] * std::exp(parts[k] - peak);
      chosen += parts[k + 2];
    }
    std::ranges::copy(std::array{peak, sum, chosen}, row_of(join.sums, row));
    join.losses.as<float>()[row] =
        ints_of(join.labels)[row] < 0 ? 0 : std::log(sum) - (chosen - peak);
  }
}

void run(const op::ShardGradient& gradient) {
  const op::LogitShard& shard = gradient.shard;
  const float factor = gradient.step->loss_weight * gradient.state->loss_scale;
  const float spread = factor * gradient.label_smoothing / static_cast<float>(gradient.vocabulary);
  parallel_for(shard.logits.rows, kCostOfLogit * shard.words, [&](std::int64_t row) {
    float* logits = row_of(shard.logits, row);
    const bool labelled = ints_of(shard.labels)[row] >= 0;
    std::fill(logits + (labelled ? shard.words : 0), logits + shard.logits.cols, 0.0F);
    if (!labelled) return;
    const float* sums = row_of(gradient.sums, row);
    differentiate(logits, shard.words, sums[0], factor / sums[1], spread);
    if (const std::int64_t label = column_of_label(shard, row); label >= 0) {
      logits[label] -= factor * (1 - gradient.label_smoothing);
    }
  });
}

}  // namespace baton::cpu
