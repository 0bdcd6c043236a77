#include <algorithm>
#include <array>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"
#include "layers/backend/row_sums.h"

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

BATON_VECTORISED float sum_differences(const float* logits, const float* twin, std::int64_t words,
                                       float peak) {
  return sum_of(words,
                [=](std::int64_t i) { return fast_exp(logits[i] - peak) * (logits[i] - twin[i]); });
}

BATON_VECTORISED void differentiate_twins(const std::array<float*, 2>& logits, std::int64_t words,
                                          const std::array<Twin, 2>& twins,
                                          const TwinFactors& factors) {
  float* first = logits[0];
  float* second = logits[1];
  const Twin a = twins[0];
  const Twin b = twins[1];
  const TwinFactors f = factors;
#pragma omp simd
  for (std::int64_t i = 0; i < words; ++i) {
    const float p = fast_exp(first[i] - a.peak) * a.inverse_sum;
    const float q = fast_exp(second[i] - b.peak) * b.inverse_sum;
    const float difference = first[i] - second[i];
    first[i] = f.gradient(a, p, q, difference);
    second[i] = f.gradient(b, q, p, -difference);
  }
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
    if (sums.sums.cols != op::kPairSums) return;
    to[3] = sum_differences(logits, row_of(shard.logits, row ^ 1), shard.words, to[0]);
  });
}

void run(const op::JoinShards& join) {
  for (std::int64_t row = 0; row < join.parts.rows; ++row) {
    const float loss =
        join_sums(row_of(join.parts, row), join.parts.cols, row_of(join.sums, row), join.sums.cols);
    join.losses.as<float>()[row] = ints_of(join.labels)[row] < 0 ? 0 : loss;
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

void run(const op::PairGradient& pair) {
  const op::LogitShard& shard = pair.plain.shard;
  const TwinFactors factors(pair);
  parallel_for(shard.logits.rows / 2, 2 * kCostOfLogit * shard.words, [&](std::int64_t index) {
    const std::int64_t row = 2 * index;
    const std::array logits{row_of(shard.logits, row), row_of(shard.logits, row + 1)};
    const bool labelled = ints_of(shard.labels)[row] >= 0;
    for (float* own : logits) {
      std::fill(own + (labelled ? shard.words : 0), own + shard.logits.cols, 0.0F);
    }
    if (!labelled) return;
    const Tensor& sums = pair.plain.sums;
    differentiate_twins(logits, shard.words, {Twin(row_of(sums, row)), Twin(row_of(sums, row + 1))},
                        factors);
    if (const std::int64_t label = column_of_label(shard, row); label >= 0) {
      for (float* own : logits) own[label] -= factors.label;
    }
  });
}

}  // namespace baton::cpu
