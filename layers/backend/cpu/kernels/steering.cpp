#include "layers/backend/steering.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <tuple>
#include <vector>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

using steering::kNoWord;

constexpr std::int64_t kCostOfLogit = 8;

BATON_VECTORISED float peak_of(const float* logits, std::int64_t count) {
  return max_of(logits, count);
}

BATON_VECTORISED float mass_of(const float* logits, std::int64_t count, float peak, float scale) {
  return sum_of(count, [=](std::int64_t i) { return fast_exp((logits[i] - peak) * scale); });
}

/// The lowest logit that top-k and top-p let through.
float floor_of(const op::SteerWords& steer, std::span<const float> logits) {
  const bool by_count = steer.top_k > 0 && steer.top_k < std::ssize(logits);
  if (steer.top.temperature == 0 || (!by_count && steer.top_p == 1)) return -kInfinity;
  std::vector<float> kept(logits.size());
  std::ranges::transform(logits, kept.begin(), [](float x) { return std::fmax(x, -kInfinity); });
  float floor = -kInfinity;
  if (by_count) {
    std::ranges::nth_element(kept, kept.begin() + steer.top_k - 1, std::greater<>());
    floor = kept[steer.top_k - 1];
    std::erase_if(kept, [floor](float logit) { return logit < floor; });
  }
  if (steer.top_p == 1) return floor;
  std::ranges::make_heap(kept);
  const float peak = kept.front();
  const float scale = 1 / steer.top.temperature;
  float wanted = steer.top_p * mass_of(kept.data(), std::ssize(kept), peak, scale);
  for (; wanted > 0 && !kept.empty(); kept.pop_back()) {
    floor = kept.front();
    wanted -= std::exp((floor - peak) * scale);
    std::ranges::pop_heap(kept);
  }
  return floor;
}

/// The `count` words of highest rank that reach `floor`, best first.
std::vector<std::pair<float, int>> best_words(const steering::Row& rules,
                                              std::span<const float> logits, float floor,
                                              int count) {
  std::vector<std::pair<float, int>> best;
  float to_beat = -kInfinity;
  for (int word = 0; word < std::ssize(logits); ++word) {
    if (logits[word] < floor) continue;
    const float rank = rules.rank_of(logits[word], word);
    if (!(rank > to_beat)) continue;
    best.emplace(std::ranges::find_if(best, [rank](auto other) { return rank > other.first; }),
                 rank, word);
    if (std::ssize(best) > count) best.pop_back();
    if (std::ssize(best) == count) to_beat = best.back().first;
  }
  return best;
}

void steer_row(const op::SteerWords& steer, int row) {
  const std::span logits(row_of(steer.top.logits, row), steer.top.vocabulary);
  const int cols = static_cast<int>(steer.top.words.cols);
  const int choices = cols - steer.terms;
  const steering::Row rules(steer, row);
  rules.record_last_word();
  const float peak = peak_of(logits.data(), std::ssize(logits));
  const float log_sum = std::log(mass_of(logits.data(), std::ssize(logits), peak, 1));
  const auto offer = [&](int col, int word) {
    if (word != kNoWord) rules.offer(col, word, (logits[word] - peak) - log_sum);
  };
  for (int col = 0; col < cols; ++col) rules.offer_nothing(col);

  const int forced = rules.forced_word();
  offer(0, forced);
  if (forced == kNoWord) {
    for (int term = 0; term < steer.terms; ++term) offer(choices + term, rules.next_word_of(term));
    if (!rules.may_end()) logits[steer.end_word] = -kInfinity;
    for (int position = 0; position < rules.length(); ++position) {
      if (const int word = rules.repeat_at(position); word != kNoWord) logits[word] = -kInfinity;
    }
    int col = 0;
    for (const auto& best : best_words(rules, logits, floor_of(steer, logits), choices)) {
      offer(col++, best.second);
    }
    rules.withdraw_duplicates();
  }
  for (int col = 0; steer.terms > 0 && col < cols; ++col) rules.write_bank(col);
}

void share_beam(const op::ShareBeams& share, int sentence) {
  struct Entry {
    int round;
    int bank;
    float score;
    int index;
  };
  const auto offers = static_cast<int>(share.banks.size() / share.sentences);
  std::vector<Entry> entries;
  for (int index = 0; index < offers; ++index) {
    const steering::Offer offer(share, sentence, index);
    if (const float score = offer.score(); score > -kInfinity) {
      entries.push_back({0, offer.bank(), score, index});
    }
  }
  std::ranges::sort(entries, {},
                    [](const Entry& e) { return std::tuple(-e.bank, -e.score, e.index); });
  for (std::size_t i = 1; i < entries.size(); ++i) {
    if (entries[i].bank == entries[i - 1].bank) entries[i].round = entries[i - 1].round + 1;
  }
  std::ranges::stable_sort(entries, {}, &Entry::round);
  entries.resize(std::min<std::size_t>(entries.size(), share.banks.rows / share.sentences));
  for (const Entry& entry : entries) steering::Offer(share, sentence, entry.index).keep();
  for (int index = 0; index < offers; ++index) {
    steering::Offer(share, sentence, index).drop_unless_kept();
  }
}

}  // namespace

void run(const op::SteerWords& steer) {
  parallel_for(steer.top.logits.rows, kCostOfLogit * steer.top.vocabulary,
               [&](std::int64_t row) { steer_row(steer, static_cast<int>(row)); });
}

void run(const op::ShareBeams& share) {
  for (int sentence = 0; sentence < share.sentences; ++sentence) share_beam(share, sentence);
}

}  // namespace baton::cpu
