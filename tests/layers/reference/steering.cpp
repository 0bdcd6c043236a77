#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {
namespace {

using Words = std::vector<int>;

Words words_in(const Tensor& table, std::int64_t row, std::int64_t first, std::int64_t count) {
  Words words(count);
  for (std::int64_t i = 0; i < count; ++i) words[i] = static_cast<int>(get(table, row, first + i));
  return words;
}

/// The prefix, and then the terms.
std::vector<Words> phrases_of(const Tensor& requirements, std::int64_t sentence) {
  std::vector<Words> phrases;
  for (std::int64_t at = 0; at < requirements.cols;) {
    const auto count = static_cast<int>(get(requirements, sentence, at));
    if (count == 0 && at > 0) break;
    phrases.push_back(words_in(requirements, sentence, at + 1, count));
    at += 1 + count;
  }
  if (phrases.empty()) phrases.emplace_back();
  return phrases;
}

bool holds(const Words& words, const Words& phrase) {
  return std::search(words.begin(), words.end(), phrase.begin(), phrase.end()) != words.end();
}

int start_at_end(const Words& words, const Words& term) {
  int longest = 0;
  for (int n = 1; n < std::ssize(term) && n <= std::ssize(words); ++n) {
    if (std::equal(words.end() - n, words.end(), term.begin())) longest = n;
  }
  return longest;
}

Words with(Words words, int word) {
  words.push_back(word);
  return words;
}

int bank_of(const Words& words, const std::vector<Words>& terms) {
  int met = 0;
  int started = 0;
  for (const Words& term : terms) {
    if (holds(words, term)) met += static_cast<int>(term.size());
    if (!holds(words, term)) started = std::max(started, start_at_end(words, term));
  }
  return met + started;
}

bool repeats(const Words& words, int word, int n) {
  const Words longer = with(words, word);
  return n > 0 && std::ssize(longer) > n && holds(words, Words(longer.end() - n, longer.end()));
}

/// `words` are the likeliest first.
void truncate(const op::SteerWords& steer, const std::vector<double>& logits, Words& words) {
  const auto keep_down_to = [&](double floor) {
    std::erase_if(words, [&](int word) { return logits[word] < floor; });
  };
  if (steer.top_k > 0 && steer.top_k < std::ssize(words)) {
    keep_down_to(logits[words[steer.top_k - 1]]);
  }
  if (steer.top_p == 1) return;
  const auto mass = [&](int word) {
    return std::exp((logits[word] - logits[words[0]]) / steer.top.temperature);
  };
  double left = 0;
  for (const int word : words) left += steer.top_p * mass(word);
  for (const int word : words) {
    left -= mass(word);
    if (left <= 0) return keep_down_to(logits[word]);
  }
}

/// The words that the rules allow, best first.
Words free_choices(const op::SteerWords& steer, std::int64_t r, const Words& words, bool may_end) {
  const op::TopWords& top = steer.top;
  std::vector<double> ranks = Matrix(top.logits.slice_rows(r, 1)).values;
  Words allowed;
  for (int w = 0; w < top.vocabulary; ++w) {
    const bool banned = (w == steer.end_word && !may_end) || repeats(words, w, steer.ngram);
    if (banned) set(top.logits, r, w, -HUGE_VAL);
    if (!banned) allowed.push_back(w);
  }
  const auto better = [&](int a, int b) { return ranks[a] > ranks[b]; };
  std::stable_sort(allowed.begin(), allowed.end(), better);
  if (top.temperature == 0) return allowed;
  truncate(steer, ranks, allowed);
  const std::uint64_t key =
      random::derive(random::derive(top.key, get_int(top.streams, r)), get_int(top.positions, r));
  for (const int w : allowed) ranks[w] = ranks[w] / top.temperature + random::gumbel(key, w);
  std::stable_sort(allowed.begin(), allowed.end(), better);
  return allowed;
}

/// A word for each column, or -1.
Words candidates_of(const op::SteerWords& steer, std::int64_t r, const Words& words, int cap,
                    const Words& prefix, const std::vector<Words>& terms) {
  Words candidates(steer.top.words.cols, -1);
  int unmet = 0;
  const Words* furthest = nullptr;
  for (const Words& term : terms) {
    if (holds(words, term)) continue;
    unmet += static_cast<int>(term.size());
    if (furthest == nullptr || start_at_end(words, term) > start_at_end(words, *furthest)) {
      furthest = &term;
    }
  }
  if (words.size() < prefix.size()) {
    candidates[0] = prefix[words.size()];
  } else if (furthest != nullptr && cap - std::ssize(words) - unmet <= 1) {
    candidates[0] = (*furthest)[start_at_end(words, *furthest)];
  } else {
    const std::size_t choices = candidates.size() - steer.terms;
    const Words best =
        free_choices(steer, r, words, unmet == 0 && std::ssize(words) >= steer.min_length);
    std::copy_n(best.begin(), std::min(choices, best.size()), candidates.begin());
    for (std::size_t t = 0; t < terms.size(); ++t) {
      const int next = terms[t][start_at_end(words, terms[t])];
      if (!holds(words, terms[t]) && !holds(candidates, {next})) candidates[choices + t] = next;
    }
  }
  return candidates;
}

}  // namespace

void run(const op::SteerWords& steer) {
  const op::TopWords& top = steer.top;
  for (std::int64_t r = 0; r < top.logits.rows; ++r) {
    const std::int64_t sentence = r * steer.caps.cols / top.logits.rows;
    const int length = get_int(steer.lengths, r);
    if (length > 0) set(steer.history, r, length - 1, get_int(steer.last_words, r));
    const Words words = words_in(steer.history, r, 0, length);
    const std::vector<Words> phrases = phrases_of(steer.requirements, sentence);
    const std::vector<Words> terms(phrases.begin() + 1, phrases.end());

    const std::vector<double> logits =
        Matrix(top.logits.slice_rows(r, 1).slice_cols(0, top.vocabulary)).values;
    double sum = 0;
    for (const double logit : logits) sum += std::exp(logit);
    std::int64_t col = 0;
    for (const int word :
         candidates_of(steer, r, words, get_int(steer.caps, sentence), phrases[0], terms)) {
      set(top.words, r, col, std::max(word, 0));
      set(top.log_probs, r, col, word < 0 ? -HUGE_VAL : logits[word] - std::log(sum));
      set(steer.banks, r, col++, bank_of(with(words, std::max(word, 0)), terms));
    }
  }
}

void run(const op::ShareBeams& share) {
  using Place = std::pair<std::int64_t, std::int64_t>;
  const std::int64_t width = share.banks.rows / share.sentences;
  for (std::int64_t first = 0; first < share.banks.rows; first += width) {
    std::map<double, std::multimap<double, Place, std::greater<>>, std::greater<>> banks;
    for (std::int64_t r = first; r < first + width; ++r) {
      const bool finished = get_int(share.finished, r) != 0;
      const double divisor = std::pow((6.0 + get_int(share.lengths, r)) / 6, share.length_penalty);
      for (std::int64_t k = 0; k < (finished ? 1 : share.banks.cols); ++k) {
        const double log_prob = get(share.log_probs, 0, r) + get(share.candidate_log_probs, r, k);
        const double score = finished ? get(share.scores, 0, r) : log_prob / divisor;
        if (std::isinf(score)) continue;
        banks[finished ? HUGE_VAL : get(share.banks, r, k)].emplace(score, Place{r, k});
      }
    }
    std::set<Place> kept;
    for (std::int64_t round = 0; round < width; ++round) {
      for (auto& [bank, offers] : banks) {
        if (offers.empty() || std::ssize(kept) == width) continue;
        kept.insert(offers.extract(offers.begin()).mapped());
      }
    }
    for (std::int64_t r = first; r < first + width; ++r) {
      for (std::int64_t k = 0; k < share.banks.cols; ++k) {
        if (kept.contains({r, k})) set(share.banks, r, k, -1);
        if (!kept.contains({r, k})) set(share.candidate_log_probs, r, k, -HUGE_VAL);
      }
      if (get_int(share.finished, r) == 0 || kept.contains({r, 0})) continue;
      set(share.scores, 0, r, -HUGE_VAL);
      set(share.log_probs, 0, r, -HUGE_VAL);
    }
  }
}

}  // namespace baton::reference
