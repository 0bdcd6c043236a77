#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"

namespace baton::cpu {
namespace {

struct Offer {
  float score;
  float log_prob;
  std::int32_t word;
  std::int32_t parent;
  std::int32_t length;
  bool finished;
};

/// The best offers so far, best first, the earlier first on a tie.
class Beam {
 public:
  explicit Beam(std::size_t width) : width_(width) { offers_.reserve(width + 1); }

  void clear() { offers_.clear(); }
  const std::vector<Offer>& offers() const { return offers_; }

  void consider(const Offer& offer) {
    // fmax ranks NaN last.
    const auto better = [](const Offer& a, const Offer& b) {
      return a.score > std::fmax(b.score, -kInfinity);
    };
    offers_.insert(std::upper_bound(offers_.begin(), offers_.end(), offer, better), offer);
    if (offers_.size() > width_) offers_.pop_back();
  }

 private:
  std::size_t width_;
  std::vector<Offer> offers_;
};

float coverage_term(const op::AdvanceBeams& advance, std::int64_t sentence, std::int64_t row) {
  if (advance.coverage_penalty == 0) return 0;
  const float* coverage = row_of(advance.coverage, row);
  float sum = 0;
  for (std::int32_t s = 0; s < ints_of(advance.source_lengths)[sentence]; ++s) {
    sum += std::log(std::clamp(coverage[s], 1e-10F, 1.0F));
  }
  return advance.coverage_penalty * sum;
}

void make_offers(const op::AdvanceBeams& advance, std::int64_t sentence, std::int32_t row,
                 Beam& beam) {
  const float so_far = advance.log_probs.as<float>()[row];
  const std::int32_t length = ints_of(advance.lengths)[row];
  if (ints_of(advance.finished)[row] != 0) {
    beam.consider({advance.scores.as<float>()[row], so_far, advance.end_word, row, length, true});
    return;
  }
  const float divisor = std::pow(static_cast<float>(5 + length + 1) / 6, advance.length_penalty);
  const bool capped = length + 1 >= ints_of(advance.caps)[sentence];
  const float coverage = coverage_term(advance, sentence, row);
  for (std::int64_t i = 0; i < advance.candidate_words.cols; ++i) {
    const std::int32_t word = row_of<std::int32_t>(advance.candidate_words, row)[i];
    const float log_prob = so_far + row_of(advance.candidate_log_probs, row)[i];
    const bool finished = capped || word == advance.end_word || log_prob == -kInfinity;
    const float score = log_prob / divisor + (finished ? coverage : 0);
    beam.consider({score, log_prob, word, row, length + 1, finished});
  }
}

void accept(const op::AdvanceBeams& advance, std::int64_t position, std::int64_t row,
            const Offer& offer) {
  advance.log_probs.as<float>()[row] = offer.log_prob;
  advance.scores.as<float>()[row] = offer.score;
  ints_of(advance.lengths)[row] = offer.length;
  ints_of(advance.finished)[row] = offer.finished ? 1 : 0;
  ints_of(advance.words)[row] = offer.word;
  ints_of(advance.parents)[row] = offer.parent;
  row_of<std::int32_t>(advance.word_history, position)[row] = offer.word;
  row_of<std::int32_t>(advance.parent_history, position)[row] = offer.parent;
}

}  // namespace

void run(const op::AdvanceBeams& advance) {
  const std::int64_t sentences = advance.positions.cols;
  const auto width = static_cast<std::int32_t>(advance.log_probs.cols / sentences);
  Beam beam(width);
  for (std::int32_t sentence = 0; sentence < sentences; ++sentence) {
    const std::int32_t first = sentence * width;
    std::int32_t& position = ints_of(advance.positions)[sentence];
    if (position >= advance.word_history.rows) {
      std::iota(ints_of(advance.parents) + first, ints_of(advance.parents) + first + width, first);
      continue;
    }
    beam.clear();
    for (std::int32_t i = 0; i < width; ++i) make_offers(advance, sentence, first + i, beam);
    std::int32_t row = first;
    for (const Offer& offer : beam.offers()) accept(advance, position, row++, offer);
    ++position;
  }
}

}  // namespace baton::cpu
