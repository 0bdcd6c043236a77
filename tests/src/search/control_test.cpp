// Prefixes, terms, least lengths, n-grams, top-k and top-p.

#include <algorithm>
#include <cmath>
#include <set>

#include "tests/src/search/subject.h"

namespace baton::decode {
namespace {

using namespace fixtures;
using SearchControl = OnEachDevice;

bool holds(const Words& words, const Words& phrase) {
  return std::search(words.begin(), words.end(), phrase.begin(), phrase.end()) != words.end();
}

TEST_P(SearchControl, ControlThatForbidsNothingChangesNothing) {
  const auto sources = random_sources({5, 1, 9});
  Subject subject(families(9, 8)[1], *device_);
  for (SearchOptions options : {SearchOptions{.beam_width = 3, .results = 3},
                                SearchOptions{.temperature = 0.8F, .results = 2}}) {
    const Results plain = subject.translate(sources, options);
    options.no_repeat_ngram = 100;
    const Results steered = subject.translate(sources, options);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      for (int n = 0; n < options.results; ++n) {
        EXPECT_EQ(steered[i][n].words, plain[i][n].words);
        EXPECT_NEAR(steered[i][n].score, plain[i][n].score, 1e-3);
      }
    }
  }
}

TEST_P(SearchControl, KeepsToALeastLengthAndRepeatsNoNgram) {
  const auto sources = random_sources({1, 4, 9, 2, 6});
  Subject subject(families(7, 8)[1], *device_);
  for (SearchOptions options : {SearchOptions{}, SearchOptions{.beam_width = 3, .results = 3},
                                SearchOptions{.temperature = 1, .results = 3}}) {
    options.min_length = 6;
    options.no_repeat_ngram = 2;
    options.batch_size = 2;
    const Results results = subject.translate(sources, options);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      for (const Hypothesis& found : results[i]) {
        ASSERT_GE(found.words.size(), 6);
        std::set<std::pair<int, int>> pairs;
        for (std::size_t t = 1; t < found.words.size(); ++t) {
          EXPECT_TRUE(pairs.emplace(found.words[t - 1], found.words[t]).second);
        }
        if (found.cut) continue;
        EXPECT_NEAR(found.log_prob, subject.log_prob(sources[i], found.words), 1e-3);
      }
    }
  }
}

TEST_P(SearchControl, MeetsEveryRequirementWhateverTheNeighbours) {
  const auto words = random_sources({3, 6, 1, 4, 2, 5});
  const std::vector<Requirements> required{{.prefix = {7, 7, 0}},
                                           {.terms = {{5}}},
                                           {.terms = {{4, 4, 6}, {6, 3}}},
                                           {.prefix = {3}, .terms = {{8, 9}, {3}}},
                                           {.terms = {{9}}}};
  std::vector<Source> sources(words.size());
  for (std::size_t i = 0; i < words.size(); ++i) {
    sources[i] = {words[i], 0, i < required.size() ? &required[i] : nullptr};
  }
  ModelConfig config = families(10, 8)[1];
  config.init_weight = 0.3F;
  Subject subject(config, *device_);
  for (const SearchOptions& options :
       {SearchOptions{.batch_size = 2}, SearchOptions{.max_length = 2},
        SearchOptions{.beam_width = 2, .results = 2, .length_penalty = 1}}) {
    const Results results = subject.translator.translate(sources, options);
    EXPECT_EQ(results.back()[0].words, subject.translate({words.back()}, options)[0][0].words);
    for (std::size_t i = 0; i < required.size(); ++i) {
      const auto alone = subject.translator.translate(std::span(sources).subspan(i, 1), options);
      EXPECT_EQ(alone[0][0].words, results[i][0].words);
      for (const Hypothesis& found : results[i]) {
        const Words& prefix = required[i].prefix;
        ASSERT_GE(found.words.size(), prefix.size());
        EXPECT_TRUE(std::equal(prefix.begin(), prefix.end(), found.words.begin()));
        for (const Words& term : required[i].terms) EXPECT_TRUE(holds(found.words, term)) << i;
        if (found.cut) continue;
        EXPECT_NEAR(found.log_prob, subject.log_prob(words[i], found.words), 1e-3);
      }
    }
  }
}

TEST_P(SearchControl, ASentenceKeepsItsStateWhileOthersEnd) {
  const auto words = random_sources({9, 2, 7, 4, 8, 1, 6});
  const std::vector<Requirements> prefixes{{.prefix = {4, 5, 6, 7, 8, 9, 4, 6}}, {.prefix = {3}}};
  std::vector<Source> sources(words.size());
  for (std::size_t i = 0; i < words.size(); ++i) {
    sources[i] = {words[i], i, &prefixes[(i / 2 + 1) % 2]};
  }
  for (ModelConfig config : families(12, 8)) {
    config.init_weight = 0.3F;
    Subject subject(config, *device_);
    for (SearchOptions options : {SearchOptions{.beam_width = 2}, {.temperature = 0.8F}}) {
      options.no_repeat_ngram = 2;
      options.coverage_penalty = config.attention == AttentionType::kScaledLuong ? 0.2F : 0;
      const Results together = subject.translator.translate(sources, options);
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const Hypothesis alone = subject.translator.translate({&sources[i], 1}, options)[0][0];
        EXPECT_EQ(together[i][0].words, alone.words);
        EXPECT_NEAR(together[i][0].score, alone.score, 1e-3);
      }
    }
  }
}

TEST_P(SearchControl, ATermGoesWhereItIsLikeliest) {
  Subject subject(families(4, 8)[1], *device_);
  for (const Words& words : random_sources({3, 5})) {
    // This beam holds every sentence of up to four words.
    const auto all =
        subject.translate({words}, {.beam_width = 121, .results = 121, .max_length = 4})[0];
    for (const Words& term : {Words{3}, Words{0, 1}}) {
      const Requirements required{.terms = {term}};
      const Source source{words, 0, &required};
      const auto best = std::ranges::find_if(
          all, [&](const Hypothesis& found) { return holds(found.words, term); });
      EXPECT_EQ(subject.translator.translate({&source, 1}, {.max_length = 4})[0][0].words,
                best->words);
    }
  }
}

TEST_P(SearchControl, SamplesComeFromTheTop) {
  const auto sources = random_sources({3});
  Subject subject(families(8, 8)[1], *device_);
  const auto exact =
      subject.translate(sources, {.beam_width = 8, .results = 8, .max_length = 1})[0];
  const auto expect_top = [&](int top_k, double top_p, int count) {
    const SearchOptions options{.temperature = 1,
                                .results = 120,
                                .max_length = 1,
                                .batch_size = 120,
                                .top_k = top_k,
                                .top_p = static_cast<float>(top_p)};
    const Results samples = subject.translate(sources, options);
    for (int rank = 0; rank < 8; ++rank) {
      EXPECT_EQ(std::ranges::count(samples[0], exact[rank].words, &Hypothesis::words) > 0,
                rank < count);
    }
  };
  expect_top(1, 1, 1);
  expect_top(3, 1, 3);
  expect_top(0, std::exp(exact[0].score) + std::exp(exact[1].score) / 2, 2);
}

INSTANTIATE_TEST_SUITE_P(, SearchControl, testing::Values("cpu", "mock", "cuda"),
                         [](const auto& which) { return which.param; });

}  // namespace
}  // namespace baton::decode
