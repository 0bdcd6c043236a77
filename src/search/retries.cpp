#include "src/search/retries.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace baton::decode {
namespace {

using Hypotheses = std::vector<Hypothesis>;

constexpr int kRetryLengthRatio = 3;
constexpr int kRetryExtraLength = 100;
/// Besides the empty translation, a piece that is only a space spells nothing.
constexpr int kBlankHypotheses = 2;

/// Whether its last few words have come several times before, so that more room would be wasted.
bool loops(const Hypothesis& hypothesis) {
  constexpr int kRun = 4;
  constexpr int kTimes = 4;
  const auto& words = hypothesis.words;
  int times = 0;
  for (std::ptrdiff_t start = 0; start + kRun <= std::ssize(words); ++start) {
    if (std::equal(words.end() - kRun, words.end(), words.begin() + start)) ++times;
  }
  return times >= kTimes;
}

class Retries {
 public:
  Retries(InferenceEngine& engine, std::span<const Source> sources, const SearchOptions& options)
      : engine_(engine),
        sources_(sources),
        options_(options),
        found_(engine.translate(sources, options)) {}

  /// A beam of two more, without its blank hypotheses, is the beam that never had them.
  void replace_empty(const IsBlank& is_blank) {
    const auto blank = [&](const Hypothesis& h) { return is_blank(h.words); };
    const bool sampled = options_.temperature > 0;
    SearchOptions wider = options_;
    wider.temperature = 0;
    wider.top_k = 0;
    wider.top_p = 1;
    wider.beam_width = std::min(options_.beam_width + kBlankHypotheses, kMaxBeamWidth);
    wider.results = std::min((sampled ? 1 : options_.results) + kBlankHypotheses, wider.beam_width);
    wider.batch_size = std::max(1, options_.batch_size * options_.beam_width / wider.beam_width);
    again(
        wider, [&](const Hypothesis& h) { return h.score > -INFINITY && blank(h); },
        [&](Hypotheses& first, Hypotheses second) {
          std::erase_if(second, blank);
          if (second.empty()) return;
          if (sampled) {
            std::ranges::replace_if(first, blank, second.front());
            return;
          }
          second.resize(first.size(), {.score = -INFINITY, .log_prob = -INFINITY});
          first = std::move(second);
        });
  }

  /// What is cut even with more room is a model running on, and the shorter of that is the better.
  void lengthen_cut(const IsBlank& is_blank) {
    SearchOptions longer = options_;
    longer.length_ratio = kRetryLengthRatio;
    longer.extra_length += kRetryExtraLength;
    const auto usable = [&](const Hypothesis& h) {
      return h.score > -INFINITY && (options_.allow_empty || !is_blank(h.words));
    };
    const bool sampled = options_.temperature > 0;
    if (!sampled && !options_.allow_empty) {
      longer.results = std::min(options_.results + kBlankHypotheses, options_.beam_width);
    }
    again(
        longer, [](const Hypothesis& h) { return h.cut && !loops(h); },
        [&](Hypotheses& first, Hypotheses second) {
          if (sampled) {
            for (std::size_t n = 0; n < first.size(); ++n) {
              if (!second[n].cut && usable(second[n])) first[n] = std::move(second[n]);
            }
            return;
          }
          std::erase_if(second, [&](const Hypothesis& h) { return !usable(h); });
          if (second.size() < first.size()) return;
          second.resize(first.size());
          const auto cuts = [](const Hypotheses& all) {
            return std::ranges::count(all, true, &Hypothesis::cut);
          };
          if (cuts(second) < cuts(first)) first = std::move(second);
        });
  }

  std::vector<Hypotheses> take() { return std::move(found_); }

 private:
  /// Searches once more for each source that has a faulty hypothesis, and merges the two lists.
  template <typename Faulty, typename Merge>
  void again(const SearchOptions& options, const Faulty& faulty, const Merge& merge) {
    std::vector<Source> sources;
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      if (sources_[i].words.empty() || std::ranges::none_of(found_[i], faulty)) continue;
      sources.push_back(sources_[i]);
      places.push_back(i);
    }
    if (sources.empty()) return;
    std::vector<Hypotheses> second = engine_.translate(sources, options);
    for (std::size_t i = 0; i < places.size(); ++i) merge(found_[places[i]], std::move(second[i]));
  }

  InferenceEngine& engine_;
  std::span<const Source> sources_;
  const SearchOptions& options_;
  std::vector<Hypotheses> found_;
};

}  // namespace

std::vector<Hypotheses> translate_with_retries(InferenceEngine& engine,
                                               std::span<const Source> sources,
                                               const SearchOptions& options,
                                               const IsBlank& is_blank) {
  Retries retries(engine, sources, options);
  if (!options.allow_empty) retries.replace_empty(is_blank);
  if (options.retry_cut && options.max_length == 0) retries.lengthen_cut(is_blank);
  return retries.take();
}

}  // namespace baton::decode
