#include "src/search/inference_engine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "layers/backend/devices.h"
#include "src/search/retries.h"
#include "tests/parallel/mock_gpu.h"

namespace baton::decode {
namespace {

using parallel::fixtures::MockGpu;
using Words = std::vector<std::int32_t>;
using Results = std::vector<std::vector<Hypothesis>>;

constexpr int kEnd = 2;

/// One model of each way of carrying state from step to step.
std::vector<ModelConfig> families(int vocabulary, int units) {
  const ModelConfig base{.source_vocabulary = 20,
                         .target_vocabulary = vocabulary,
                         .units = units,
                         .init_weight = 0.6F};
  std::vector<ModelConfig> all(5, base);
  all[1].encoder = EncoderType::kBi;
  all[1].attention = AttentionType::kScaledLuong;
  all[2].encoder = EncoderType::kGnmt;
  all[2].attention = AttentionType::kNormedBahdanau;
  all[2].architecture = Architecture::kGnmtV2;
  all[2].residual = true;
  all[2].encoder_layers = all[2].decoder_layers = 3;
  all[3].encoder = EncoderType::kBi;
  all[3].attention = AttentionType::kLuong;
  all[3].architecture = Architecture::kGnmt;
  all[4].attention = AttentionType::kBahdanau;
  all[4].residual = true;
  all[4].output_attention = false;
  all[4].decoder_layers = 3;
  return all;
}

std::vector<Words> random_sources(const std::vector<int>& lengths) {
  std::mt19937 generator(7);
  std::vector<Words> sources;
  for (const int length : lengths) {
    Words& words = sources.emplace_back(length);
    for (std::int32_t& word : words) word = static_cast<std::int32_t>(3 + generator() % 17);
  }
  return sources;
}

std::vector<HostTensor> initial_weights(const Model& model) {
  std::vector<HostTensor> weights;
  for (const ParameterSpec& spec : model.parameters()) {
    const op::Draw draw = spec.initial_values(3, {});
    HostTensor& tensor = weights.emplace_back(HostTensor{spec.name, spec.rows, spec.cols});
    for (std::int64_t i = 0; i < spec.size(); ++i) {
      tensor.values.push_back(draw.scale * random::draw(draw.distribution, draw.key, i));
    }
  }
  return weights;
}

/// A translator with the model's initial weights.
struct Subject {
  Model model;
  InferenceEngine translator;

  Subject(const ModelConfig& config, Device& device, DType type = DType::kF32)
      : model(config), translator(model, device, type) {
    translator.load(initial_weights(model));
  }

  Judgement judge(const Words& source, const Words& target) {
    const SentencePair pair{source, target};
    return translator.judge({&pair, 1}, 1, true)[0];
  }

  Results translate(const std::vector<Words>& sources, const SearchOptions& options,
                    std::int64_t first_index = 0) {
    const std::vector<std::span<const std::int32_t>> spans(sources.begin(), sources.end());
    return translator.translate(spans, options, first_index);
  }

  /// Of the target and its </s>, from one pass over the whole sentence.
  double log_prob(const Words& source, const Words& target) {
    const SentencePair pair{source, target};
    return -translator.losses({&pair, 1}, 1)[0];
  }
};

class InferenceEngineTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda" && find_gpus().count == 0) GTEST_SKIP() << find_gpus().why_none;
    device_ = GetParam() == "cuda" ? make_gpu_device({}) : make_cpu_device(1);
    if (GetParam() == "mock") device_ = std::make_unique<MockGpu>(std::move(device_));
    device_->bind();
  }

  std::unique_ptr<Device> device_;
};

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

TEST(TranslatorWithLittleMemory, TakesFewerSentencesAtATime) {
  const auto sources = random_sources(std::vector(32, 40));
  const SearchOptions options{.beam_width = 3, .max_length = 4};
  const auto cpu = make_cpu_device(1);
  Subject subject(families(30, 12)[1], *cpu);
  const std::size_t weights = cpu->allocated_bytes();
  const Results expected = Subject(families(30, 12)[1], *cpu).translate(sources, options);
  const std::size_t work = cpu->peak_bytes() - 2 * weights;

  cpu->limit_memory(weights + work / 10);
  EXPECT_THROW(subject.translate(sources, options), OutOfMemory);
  EXPECT_EQ(cpu->allocated_bytes(), weights);
  cpu->limit_memory(weights + work / 3);
  const Results found = subject.translate(sources, options);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    EXPECT_EQ(found[i][0].words, expected[i][0].words);
  }
}

TEST(TranslatorOnAGpu, ShortSentencesPassBesideALongOne) {
  MockGpu gpu(make_cpu_device(1));
  Subject subject(families(300, 12)[1], gpu);  // It seldom chooses </s>, so it runs to the cap.
  const auto launches_for = [&](const std::vector<int>& lengths) {
    const int before = gpu.launches;
    const Results results = subject.translate(random_sources(lengths), {.batch_size = 8});
    EXPECT_EQ(results[0][0].words.size(), 2 * lengths[0]);
    return gpu.launches - before;
  };
  std::vector<int> lengths(29, 10);
  lengths[0] = 60;
  launches_for(lengths);
  const int alone = launches_for({60});
  // One batch after another would take 30 more for steps. These are for encoders and admissions.
  EXPECT_LT(launches_for(lengths), alone + 15);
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

TEST(TranslatorOnAGpu, AKnownShapeCostsOnlyLaunchesAndOneWait) {
  MockGpu gpu(make_cpu_device(1));
  Subject subject(families(30, 12)[1], gpu);
  const SearchOptions options{.beam_width = 3, .batch_size = 8};
  subject.translator.warm_up(options);
  const int allocations = gpu.allocations;
  const Results first = subject.translate(random_sources({25}), options);
  subject.translate(random_sources({26, 4}), options);
  const auto counts = [&] {
    return std::array<int, 3>{gpu.captures, gpu.direct_operations, gpu.stream_synchronizations};
  };
  auto expected = counts();
  ++expected.back();
  EXPECT_EQ(subject.translate(random_sources({25}), options)[0][0].words, first[0][0].words);
  EXPECT_EQ(counts(), expected);
  EXPECT_EQ(gpu.allocations, allocations);
}

bool holds(const Words& words, const Words& phrase) {
  return std::search(words.begin(), words.end(), phrase.begin(), phrase.end()) != words.end();
}

TEST_P(InferenceEngineTest, ControlThatForbidsNothingChangesNothing) {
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

TEST_P(InferenceEngineTest, KeepsToALeastLengthAndRepeatsNoNgram) {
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

TEST_P(InferenceEngineTest, MeetsEveryRequirementWhateverTheNeighbours) {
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

TEST_P(InferenceEngineTest, ATermGoesWhereItIsLikeliest) {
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

TEST_P(InferenceEngineTest, SamplesComeFromTheTop) {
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

TEST(TranslatorOnAGpu, AnotherSearchKeepsTheGraphsOfTheFirst) {
  MockGpu gpu(make_cpu_device(1));
  Subject subject(families(30, 12)[1], gpu);
  const auto sources = random_sources({9, 4});
  const auto both = [&] {
    subject.translate(sources, {.beam_width = 3, .min_length = 2});
    return subject.translate(sources, {})[0][0].words;
  };
  const Words first = both();
  both();
  const int captures = gpu.captures;
  EXPECT_EQ(both(), first);
  EXPECT_EQ(gpu.captures, captures);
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
