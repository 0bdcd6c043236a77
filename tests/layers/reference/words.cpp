#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {
namespace {

std::vector<double> log_softmax(const Tensor& logits, std::int64_t row, std::int64_t vocabulary) {
  std::vector<double> values = Matrix(logits.slice_rows(row, 1).slice_cols(0, vocabulary)).values;
  const double peak = *std::max_element(values.begin(), values.end());
  double sum = 0;
  for (const double value : values) sum += std::exp(value - peak);
  const double log_sum = peak + std::log(sum);
  for (double& value : values) value -= log_sum;
  return values;
}

struct Offer {
  double score;
  double log_prob;
  double word;
  std::int64_t parent;
  std::int64_t length;
  bool finished;
};

void add_offers(const op::AdvanceBeams& advance, std::int64_t b, std::int64_t r,
                std::vector<Offer>& offers) {
  const std::int64_t length = get_int(advance.lengths, r);
  if (get_int(advance.finished, r) != 0) {
    offers.push_back({get(advance.scores, 0, r), get(advance.log_probs, 0, r),
                      static_cast<double>(advance.end_word), r, length, true});
    return;
  }
  for (std::int64_t k = 0; k < advance.candidate_words.cols; ++k) {
    Offer offer{.log_prob = get(advance.log_probs, 0, r) + get(advance.candidate_log_probs, r, k),
                .word = get(advance.candidate_words, r, k),
                .parent = r,
                .length = length + 1};
    offer.finished = offer.word == advance.end_word || offer.length >= get_int(advance.caps, b) ||
                     std::isinf(offer.log_prob);
    offer.score = offer.log_prob / std::pow((5.0 + offer.length) / 6, advance.length_penalty);
    if (offer.finished && advance.coverage_penalty != 0) {
      for (std::int64_t s = 0; s < get_int(advance.source_lengths, b); ++s) {
        offer.score += advance.coverage_penalty *
                       std::log(std::clamp(get(advance.coverage, r, s), 1e-10, 1.0));
      }
    }
    offers.push_back(offer);
  }
}

}  // namespace

void run(const op::CrossEntropy& loss) {
  for (std::int64_t r = 0; r < loss.logits.rows; ++r) {
    const std::int64_t label = get_int(loss.labels, r);
    const std::vector<double> log_probs = log_softmax(loss.logits, r, loss.vocabulary);
    set(loss.losses, 0, r, label < 0 ? 0 : -log_probs[label]);
    if (loss.step == nullptr) continue;
    const double factor = double{loss.step->loss_weight} * loss.state->loss_scale;
    for (std::int64_t w = 0; w < loss.logits.cols; ++w) {
      const bool counts = label >= 0 && w < loss.vocabulary;
      const double smoothing = loss.label_smoothing;
      const double target = smoothing / loss.vocabulary + (w == label ? 1 - smoothing : 0);
      set(loss.logits, r, w, counts ? factor * (std::exp(log_probs[w]) - target) : 0);
    }
  }
}

void run(const op::MixWords& mix) {
  for (std::int64_t r = 0; r < mix.logits.rows; ++r) {
    const std::vector<double> log_probs = log_softmax(mix.logits, r, mix.vocabulary);
    for (std::int64_t w = 0; w < mix.logits.cols; ++w) {
      double probability = w < mix.vocabulary ? mix.weight * std::exp(log_probs[w]) : 0;
      if (mix.accumulate && w < mix.vocabulary) probability += std::exp(get(mix.mixture, r, w));
      set(mix.mixture, r, w, std::log(probability));
    }
  }
}

void run(const op::TopWords& top) {
  for (std::int64_t r = 0; r < top.logits.rows; ++r) {
    std::vector<double> ranks = Matrix(top.logits.slice_rows(r, 1)).values;
    if (top.temperature > 0) {
      const std::uint64_t key = random::derive(random::derive(top.key, get_int(top.streams, r)),
                                               get_int(top.positions, r));
      for (std::int64_t w = 0; w < top.vocabulary; ++w) {
        ranks[w] = ranks[w] / top.temperature + random::gumbel(key, w);
      }
    }
    std::vector<int> order(top.vocabulary);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return ranks[a] > ranks[b]; });
    const std::vector<double> log_probs = log_softmax(top.logits, r, top.vocabulary);
    for (std::int64_t k = 0; k < top.words.cols; ++k) {
      set(top.words, r, k, k < top.vocabulary ? order[k] : 0);
      set(top.log_probs, r, k, k < top.vocabulary ? log_probs[order[k]] : -HUGE_VAL);
    }
  }
}

void run(const op::AdvanceBeams& advance) {
  const std::int64_t width = advance.log_probs.cols / advance.positions.cols;
  for (std::int64_t b = 0; b < advance.positions.cols; ++b) {
    const std::int64_t position = get_int(advance.positions, b);
    if (position >= advance.word_history.rows) {
      for (std::int64_t r = b * width; r < (b + 1) * width; ++r) set(advance.parents, 0, r, r);
      continue;
    }
    std::vector<Offer> offers;
    for (std::int64_t k = 0; k < width; ++k) add_offers(advance, b, b * width + k, offers);
    std::stable_sort(offers.begin(), offers.end(),
                     [](const Offer& x, const Offer& y) { return x.score > y.score; });
    for (std::int64_t k = 0; k < width; ++k) {
      const std::int64_t r = b * width + k;
      set(advance.log_probs, 0, r, offers[k].log_prob);
      set(advance.scores, 0, r, offers[k].score);
      set(advance.lengths, 0, r, offers[k].length);
      set(advance.finished, 0, r, offers[k].finished ? 1 : 0);
      set(advance.words, 0, r, offers[k].word);
      set(advance.parents, 0, r, offers[k].parent);
      set(advance.word_history, position, r, offers[k].word);
      set(advance.parent_history, position, r, offers[k].parent);
    }
    set(advance.positions, 0, b, position + 1);
  }
}

}  // namespace baton::reference
