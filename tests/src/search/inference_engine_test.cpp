// What searching and scoring find, on each device.

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numeric>

#include "layers/backend/devices.h"
#include "src/search/retries.h"
#include "tests/src/search/subject.h"

namespace baton::decode {
namespace {

using namespace fixtures;
using InferenceEngineTest = OnEachDevice;

constexpr int kEnd = 2;

TEST_P(InferenceEngineTest, ScoresEqualThoseOfWholeSentences) {
  const auto sources = random_sources({5, 1, 9, 3});
  for (const ModelConfig& config : families(6, 16)) {
    Subject subject(config, *device_);
    const Results results =
        subject.translate(sources, {.beam_width = 4, .results = 4, .length_penalty = 0.7F});
    int compared = 0;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      EXPECT_TRUE(std::ranges::is_sorted(results[i], std::greater<>(), &Hypothesis::score));
      for (const Hypothesis& found : results[i]) {
        ASSERT_LE(found.words.size(), 2 * sources[i].size());
        if (found.words.size() == 2 * sources[i].size()) continue;  // Cut off before its </s>.
        const double penalty = std::pow((6.0 + std::ssize(found.words)) / 6, 0.7);
        EXPECT_NEAR(found.score, subject.log_prob(sources[i], found.words) / penalty, 1e-3);
        ++compared;
      }
    }
    EXPECT_GT(compared, 0);
  }
}

TEST_P(InferenceEngineTest, AWideBeamFindsEverySentence) {
  const auto sources = random_sources({4});
  Subject subject(families(4, 8)[1], *device_);
  // With three words besides </s>, 1 + 3 + 9 sentences end within three steps, and 27 are cut off.
  const auto beam =
      subject.translate(sources, {.beam_width = 50, .results = 50, .max_length = 3})[0];
  std::map<Words, double> found;
  for (const Hypothesis& hypothesis : beam) {
    if (std::isfinite(hypothesis.score)) found[hypothesis.words] = hypothesis.score;
  }
  EXPECT_EQ(found.size(), 40);
  double total = 0;
  for (const auto& [words, score] : found) {
    EXPECT_EQ(std::ranges::count(words, kEnd), 0);
    total += std::exp(score);
  }
  EXPECT_NEAR(total, 1, 1e-4);
}

TEST_P(InferenceEngineTest, NeighboursChangeNothing) {
  const auto sources = random_sources({2, 100, 0, 7, 1, 7, 30});
  const SearchOptions greedy;
  const SearchOptions sampled{.temperature = 0.8F, .results = 2, .seed = 5};
  const SearchOptions beam{.beam_width = 3, .results = 2, .length_penalty = 1};
  for (ModelConfig config : families(30, 12)) {
    config.init_weight = 0.3F;  // Larger weights are chaotic, and would blow rounding up.
    Subject subject(config, *device_);
    for (SearchOptions options : {greedy, sampled, beam}) {
      options.max_length = 12;
      const Results together = subject.translate(sources, options);
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const auto alone = subject.translate({sources[i]}, options, static_cast<int>(i))[0];
        ASSERT_EQ(together[i].size(), options.results);
        for (int n = 0; n < options.results; ++n) {
          EXPECT_EQ(alone[n].words, together[i][n].words);
          EXPECT_NEAR(alone[n].score, together[i][n].score, 1e-3);
        }
      }
      EXPECT_TRUE(together[2][0].words.empty());
    }
  }
}

TEST_P(InferenceEngineTest, ASentenceInheritsNothingWithItsSlot) {
  std::vector<int> lengths{600, 300, 270};
  for (int i = 0; i < 40; ++i) lengths.push_back(1 + i * 7 % 13);
  const auto sources = random_sources(lengths);
  const SearchOptions sampled{.temperature = 0.8F, .results = 2, .seed = 5};
  const SearchOptions beam{.beam_width = 3, .results = 2, .length_penalty = 1};
  for (ModelConfig config : families(6, 12)) {
    config.init_weight = 0.3F;
    config.pass_hidden_state = config.attention != AttentionType::kLuong;
    Subject subject(config, *device_);
    for (SearchOptions options : {sampled, beam}) {
      options.coverage_penalty = config.attention == AttentionType::kScaledLuong ? 0.2F : 0;
      options.batch_size = 5;
      options.max_length = 9;
      const Results together = subject.translate(sources, options);
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const auto alone = subject.translate({sources[i]}, options, static_cast<int>(i))[0];
        for (int n = 0; n < options.results; ++n) {
          EXPECT_EQ(alone[n].words, together[i][n].words);
          EXPECT_NEAR(alone[n].score, together[i][n].score, 1e-3 - 1e-5 * alone[n].score);
        }
      }
    }
  }
}

TEST_P(InferenceEngineTest, SamplesFollowTheModel) {
  constexpr int kSamples = 4000;
  const auto sources = random_sources({3});
  Subject subject(families(5, 8)[1], *device_);
  const auto exact =
      subject.translate(sources, {.beam_width = 5, .results = 5, .max_length = 1})[0];
  for (const float temperature : {1.0F, 0.4F}) {
    const SearchOptions options{
        .temperature = temperature, .results = kSamples, .max_length = 1, .batch_size = 500};
    const auto samples = subject.translate(sources, options)[0];
    double total = 0;
    for (const Hypothesis& word : exact) total += std::exp(word.score / temperature);
    for (const Hypothesis& word : exact) {
      const double share = std::ranges::count(samples, word.words, &Hypothesis::words);
      EXPECT_NEAR(share / kSamples, std::exp(word.score / temperature) / total, 0.03);
    }
  }
}

TEST_P(InferenceEngineTest, CoverageCountsTheAttentionOfEachHypothesis) {
  // Zero weights spread attention evenly, so n steps cover each of six words n / 6.
  ModelConfig config = families(4, 8)[1];
  config.init_weight = 0;
  Subject subject(config, *device_);
  const auto beam = subject.translate(
      random_sources({6}),
      {.beam_width = 40, .results = 40, .coverage_penalty = 0.5F, .max_length = 3})[0];
  for (const Hypothesis& hypothesis : beam) {
    const double steps = std::min<double>(std::ssize(hypothesis.words) + 1, 3);
    EXPECT_NEAR(hypothesis.score, -steps * std::log(4) + 0.5 * 6 * std::log(steps / 6), 1e-4);
  }
}

TEST_P(InferenceEngineTest, EveryWorkingTypeAgreesWithTheCpu) {
  const auto sources = random_sources({5, 12, 1, 8});
  const auto cpu = make_cpu_device(1);
  for (ModelConfig config : families(70, 128)) {
    config.init_weight = 0.15F;
    Subject reference(config, *cpu);
    for (const DType type : device_->info().working_types) {
      if (GetParam() == "mock" && type != DType::kF32) continue;  // Its arithmetic is the CPU's.
      Subject subject(config, *device_, type);
      // The widest beam keeps </s>, so that there is a finished sentence to score.
      const Results results =
          subject.translate(sources, {.beam_width = 200, .results = 200, .max_length = 2});
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const auto ended = std::ranges::find_if(
            results[i], [](const Hypothesis& found) { return found.words.size() < 2; });
        ASSERT_NE(ended, results[i].end());
        EXPECT_NEAR(ended->score, reference.log_prob(sources[i], ended->words), 0.05);
        EXPECT_NEAR(subject.log_prob(sources[i], sources[1]),
                    reference.log_prob(sources[i], sources[1]), 0.25);
      }
    }
  }
}

TEST_P(InferenceEngineTest, EndingEarlyKeepsTheBestOfTheWholeSearch) {
  const auto sources = random_sources({9, 14, 6, 11, 3, 20});
  for (const ModelConfig& config : families(5, 16)) {
    Subject subject(config, *device_);
    for (const float penalty : {0.0F, 1.0F, 3.0F}) {
      for (const Words& source : sources) {
        const auto all = subject.translate(
            {source}, {.beam_width = 5, .results = 5, .length_penalty = penalty})[0];
        const auto best =
            subject.translate({source}, {.beam_width = 5, .length_penalty = penalty})[0];
        EXPECT_EQ(best[0].words, all[0].words);
        EXPECT_EQ(best[0].score, all[0].score);
      }
    }
  }
}

TEST_P(InferenceEngineTest, AnEnsembleAveragesTheProbabilitiesOfItsMembers) {
  const auto configs = families(6, 16);
  Subject ensemble(configs[0], *device_);
  std::deque<Subject> members;
  members.emplace_back(configs[0], *device_);
  const auto sources = random_sources({5, 2, 8});
  ensemble.translate(sources,
                     {.beam_width = 6, .results = 6});  // This must not leave stale graphs.
  for (const ModelConfig& config : {configs[1], families(6, 24)[2]}) {
    const Model& model = members.emplace_back(config, *device_).model;
    ensemble.translator.add_member(model, initial_weights(model));
  }
  const Results results = ensemble.translate(sources, {.beam_width = 6, .results = 6});
  int compared = 0;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    for (const Hypothesis& found : results[i]) {
      std::vector<double> mean(found.words.size() + 1);
      for (Subject& member : members) {
        const Judgement alone = member.judge(sources[i], found.words);
        for (std::size_t t = 0; t < mean.size(); ++t) mean[t] += std::exp(alone.log_probs[t]) / 3;
      }
      double sum = 0;
      for (const double probability : mean) sum += std::log(probability);
      const Judgement together = ensemble.judge(sources[i], found.words);
      EXPECT_NEAR(together.log_prob(), sum, 1e-3);
      EXPECT_NEAR(std::accumulate(together.attention.begin(), together.attention.end(), 0.0),
                  mean.size(), 1e-3);
      const bool cut_off = found.words.size() == 2 * sources[i].size();
      EXPECT_NEAR(found.log_prob, sum - (cut_off ? std::log(mean.back()) : 0), 1e-3);
      ++compared;
    }
  }
  EXPECT_EQ(compared, 18);
  const Model other(families(7, 16)[0]);
  EXPECT_THROW(ensemble.translator.add_member(other, initial_weights(other)),
               std::invalid_argument);
}

TEST_P(InferenceEngineTest, AttentionIsWhatTheSearchAttendedTo) {
  const auto sources = random_sources({5, 9, 3});
  for (const int family : {1, 2, 4}) {
    Subject subject(families(6, 16)[family], *device_);
    const Results results = subject.translate(sources, {.beam_width = 3, .coverage_penalty = 0.5F});
    std::vector<SentencePair> pairs(sources.size());
    for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {sources[i], results[i][0].words};
    const std::vector<Judgement> judged = subject.translator.judge(pairs, 8, true);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      const std::size_t words = sources[i].size();
      const std::size_t steps = std::min(pairs[i].target.size() + 1, 2 * words);
      double penalty = 0;
      for (std::size_t s = 0; s < words; ++s) {
        double covered = 0;
        for (std::size_t t = 0; t < steps; ++t) covered += judged[i].attention[t * words + s];
        penalty += 0.5 * std::log(std::min(covered, 1.0));
      }
      EXPECT_NEAR(results[i][0].score - results[i][0].log_prob, penalty, 1e-3);
    }
  }
}

TEST_P(InferenceEngineTest, AnEmptyTranslationGivesWayToTheNextBest) {
  const auto words = random_sources({4, 0, 2});
  const std::vector<Source> sources{{words[0]}, {words[1]}, {words[2]}};
  const IsBlank is_blank = [](auto found) { return found.empty(); };
  Subject subject(families(6, 8)[1], *device_);
  SearchOptions options{.beam_width = 6, .results = 2, .max_length = 4, .allow_empty = true};
  const Results plain = translate_with_retries(subject.translator, sources, options, is_blank);
  ASSERT_TRUE(plain[0][0].words.empty());
  options.allow_empty = false;
  for (const float temperature : {0.0F, 1.0F}) {
    const Results results = translate_with_retries(subject.translator, sources, options, is_blank);
    if (temperature == 0) {
      EXPECT_EQ(results[0][0].words, plain[0][1].words);
    }
    for (std::size_t i = 0; i < words.size(); ++i) {
      ASSERT_EQ(results[i].size(), options.results);
      for (const Hypothesis& found : results[i]) EXPECT_EQ(found.words.empty(), words[i].empty());
    }
    options = {.temperature = 1, .results = 30, .max_length = 4};
  }
}

TEST_P(InferenceEngineTest, RefusesImpossibleSearchesAndWrongWeights) {
  Subject subject(families(6, 8)[0], *device_);
  const auto sources = random_sources({2});
  EXPECT_THROW(subject.translate(sources, {.coverage_penalty = 1}), std::invalid_argument);
  EXPECT_THROW(subject.translate(sources, {.beam_width = 2, .results = 3}), std::invalid_argument);
  EXPECT_THROW(subject.translate(sources, {.beam_width = kMaxBeamWidth + 1}),
               std::invalid_argument);
  EXPECT_THROW(subject.translate({{99}}, {}), std::invalid_argument);
  EXPECT_THROW(subject.translator.load({}), std::invalid_argument);
}

INSTANTIATE_TEST_SUITE_P(, InferenceEngineTest, testing::Values("cpu", "mock", "cuda"),
                         [](const auto& which) { return which.param; });

}  // namespace
}  // namespace baton::decode
