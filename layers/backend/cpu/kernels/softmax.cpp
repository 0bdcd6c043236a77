#include <cmath>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

constexpr std::int64_t kCostOfLogit = 8;

/// log softmax(x) = (x - peak) - log_sum. Kept apart, they lose nothing to large logits.
struct Normaliser {
  float peak;
  float log_sum;

  float log_prob(float logit) const { return (logit - peak) - log_sum; }
};

BATON_VECTORISED Normaliser normaliser_of(const float* logits, std::int64_t count) {
  const float peak = max_of(logits, count);
  return {peak,
          std::log(sum_of(count, [=](std::int64_t i) { return fast_exp(logits[i] - peak); }))};
}

/// Turns logits into `factor` times the gradient of their loss, and returns the loss.
BATON_VECTORISED float differentiate(float* logits, std::int64_t count, std::int32_t label,
                                     float factor, float smoothing) {
  const float logit = logits[label];
  const float peak = max_of(logits, count);
  const float sum = exponentiate(logits, count, peak);
  const float each = factor / sum;
  const float spread = factor * smoothing / static_cast<float>(count);
  generate(logits, count, [=](std::int64_t i) { return logits[i] * each - spread; });
  logits[label] -= factor * (1 - smoothing);
  return -Normaliser{peak, std::log(sum)}.log_prob(logit);
}

float loss_of_row(const op::CrossEntropy& loss, std::int64_t row) {
  float* logits = row_of(loss.logits, row);
  const std::int32_t label = ints_of(loss.labels)[row];
  if (loss.step == nullptr) {
    return label < 0 ? 0 : -normaliser_of(logits, loss.vocabulary).log_prob(logits[label]);
  }
  std::fill(logits + (label < 0 ? 0 : loss.vocabulary), logits + loss.logits.cols, 0.0F);
  if (label < 0) return 0;
  return differentiate(logits, loss.vocabulary, label,
                       loss.step->loss_weight * loss.state->loss_scale, loss.label_smoothing);
}

float log_add(float a, float b) {
  return std::max(a, b) + std::log1p(fast_exp(-std::abs(a - b)));
}

void mix_row(const op::MixWords& mix, std::int64_t row) {
  const float* logits = row_of(mix.logits, row);
  float* mixture = row_of(mix.mixture, row);
  const Normaliser normaliser = normaliser_of(logits, mix.vocabulary);
  const float log_weight = std::log(mix.weight);
  for (std::int64_t word = 0; word < mix.vocabulary; ++word) {
    const float share = normaliser.log_prob(logits[word]) + log_weight;
    mixture[word] = mix.accumulate ? log_add(mixture[word], share) : share;
  }
  std::fill(mixture + mix.vocabulary, mixture + mix.mixture.cols, -kInfinity);
}

/// The first word from `word` on whose logit is above `floor`, or else `vocabulary`.
BATON_VECTORISED std::int32_t first_above(const float* logits, std::int32_t word,
                                          std::int32_t vocabulary, float floor) {
  constexpr std::int32_t kRun = 32;
  for (; word + kRun <= vocabulary; word += kRun) {
    const float* run = logits + word;
    int above = 0;
#pragma omp simd reduction(+ : above)
    for (int i = 0; i < kRun; ++i) above += run[i] > floor ? 1 : 0;
    if (above > 0) break;
  }
  while (word < vocabulary && !(logits[word] > floor)) ++word;
  return word;
}

/// Leaves the `count` words of highest `rank(word)` in `words`, best first. `ranks` is scratch.
/// If the ranks are simply `logits`, most words are passed over in vectors.
template <typename Rank>
void select(std::int64_t vocabulary, std::int64_t count, const Rank& rank, std::int32_t* words,
            float* ranks, const float* logits = nullptr) {
  const auto insert = [&](std::int64_t place, std::int32_t word, float value) {
    for (; place > 0 && value > ranks[place - 1]; --place) {
      ranks[place] = ranks[place - 1];
      words[place] = words[place - 1];
    }
    ranks[place] = value;
    words[place] = word;
  };
  std::int32_t word = 0;
  for (; word < count; ++word) insert(word, word, std::fmax(rank(word), -kInfinity));
  for (; word < vocabulary; ++word) {
    if (logits != nullptr) {
      word = first_above(logits, word, static_cast<std::int32_t>(vocabulary), ranks[count - 1]);
      if (word == vocabulary) break;
    }
    const float value = rank(word);
    if (value > ranks[count - 1]) insert(count - 1, word, value);
  }
}

void top_of_row(const op::TopWords& top, std::int64_t row) {
  const float* logits = row_of(top.logits, row);
  auto* words = row_of<std::int32_t>(top.words, row);
  float* log_probs = row_of(top.log_probs, row);
  const std::int64_t count = std::min(top.words.cols, top.vocabulary);
  if (top.temperature > 0) {
    const std::uint64_t key = random::derive(random::derive(top.key, ints_of(top.streams)[row]),
                                             ints_of(top.positions)[row]);
    const auto noisy = [&](std::int32_t word) {
      return logits[word] / top.temperature + random::gumbel(key, word);
    };
    select(top.vocabulary, count, noisy, words, log_probs);
  } else {
    const auto plain = [=](std::int32_t word) { return logits[word]; };
    select(top.vocabulary, count, plain, words, log_probs, logits);
  }
  const Normaliser normaliser = normaliser_of(logits, top.vocabulary);
  for (std::int64_t i = 0; i < count; ++i) log_probs[i] = normaliser.log_prob(logits[words[i]]);
  std::fill(words + count, words + top.words.cols, 0);
  std::fill(log_probs + count, log_probs + top.words.cols, -kInfinity);
}

}  // namespace

void run(const op::CrossEntropy& loss) {
  parallel_for(loss.logits.rows, kCostOfLogit * loss.vocabulary,
               [&](std::int64_t row) { loss.losses.as<float>()[row] = loss_of_row(loss, row); });
}

void run(const op::MixWords& mix) {
  parallel_for(mix.logits.rows, kCostOfLogit * mix.vocabulary,
               [&](std::int64_t row) { mix_row(mix, row); });
}

void run(const op::TopWords& top) {
  if (top.words.cols == 0) return;
  parallel_for(top.logits.rows, kCostOfLogit * top.vocabulary,
               [&](std::int64_t row) { top_of_row(top, row); });
}

}  // namespace baton::cpu
