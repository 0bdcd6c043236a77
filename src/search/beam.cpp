#include "src/search/beam.h"

#include <algorithm>
#include <cmath>

namespace baton::decode {
namespace {

constexpr float kRoundingMargin = 1.0001F;

}  // namespace

Beam::Beam(int wanted, int cap, float length_penalty)
    : wanted_(wanted),
      cap_(cap),
      kindest_divisor_(kRoundingMargin * length_divisor(cap, length_penalty)) {}

void Beam::record(const Progress& progress) {
  for (std::int64_t step = 0; step < progress.words.rows; ++step) {
    const auto* words = progress.words.as<std::int32_t>() + step * progress.words.stride;
    const auto* parents = progress.parents.as<std::int32_t>() + step * progress.parents.stride;
    for (std::int64_t k = 0; k < progress.words.cols; ++k) {
      links_.push_back({words[k], parents[k] - progress.first_row});
    }
  }
}

// An open hypothesis can only lose probability, and at best gets the length penalty of the cap.
bool Beam::settled(const Progress& latest) const {
  const float to_beat = latest.scores[wanted_ - 1];
  for (int k = 0; k < std::ssize(latest.scores); ++k) {
    if (latest.finished[k] != 0) continue;
    if (k < wanted_ || latest.log_probs[k] / kindest_divisor_ >= to_beat) return false;
  }
  return true;
}

std::vector<Hypothesis> Beam::results(const Progress& latest, std::int32_t end_word) const {
  const std::size_t width = latest.scores.size();
  std::vector<Hypothesis> best(wanted_);
  for (int rank = 0; rank < wanted_; ++rank) {
    Hypothesis& hypothesis = best[rank];
    hypothesis.score = latest.scores[rank];
    hypothesis.log_prob = latest.log_probs[rank];
    if (hypothesis.score == -INFINITY) continue;  // The beam is wider than the choice of sentences.
    int place = rank;
    for (std::size_t step = links_.size() / width; step-- > 0;) {
      const Link& link = links_[step * width + place];
      if (link.word != end_word) hypothesis.words.push_back(link.word);
      place = link.parent;
    }
    std::ranges::reverse(hypothesis.words);
    hypothesis.cut = std::ssize(hypothesis.words) >= cap_;
  }
  return best;
}

}  // namespace baton::decode
