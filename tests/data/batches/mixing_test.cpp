// Several corpora, tags, noise, and the rules for everyday text.

#include <gmock/gmock.h>
#include <sched.h>

#include <algorithm>
#include <future>
#include <map>
#include <set>

#include "data/base/core_limit.h"
#include "data/batches/batcher.h"
#include "data/batches/noise.h"
#include "data/subwords/piece_learning.h"
#include "data/subwords/piece_sampler.h"
#include "data/text/copies.h"
#include "data/text/letters.h"
#include "data/vocabulary/capitals.h"
#include "data/vocabulary/tags.h"

namespace baton::data {
namespace {

using ::testing::AnyOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::MatchesRegex;
using Ids = std::vector<std::int32_t>;

/// Each pair's only word is its own index.
ParallelCorpus numbered_pairs(int count) {
  ParallelCorpus corpus;
  for (std::int32_t i = 0; i < count; ++i) {
    corpus.source.sentences.push_back({&i, 1});
    corpus.target.sentences.push_back({&i, 1});
  }
  return corpus;
}

Ids next_epoch(Batcher& batcher) {
  Ids words;
  for (bool ended = false; !ended;) {
    const Batch batch = batcher.next();
    words.insert(words.end(), batch.source.ids().begin(), batch.source.ids().end());
    ended = batch.ends_epoch;
  }
  return words;
}

TEST(Mixture, DrawsCorporaInTheProportionsOfTheirWeights) {
  const ParallelCorpus corpus = numbered_pairs(1000);
  BatchOptions options{.batch_size = 50, .seed = 5, .parts = {{900}, {70}, {30}}};
  apportion(options.parts, std::vector{5.0, 3.0, 2.0});
  Batcher batcher(corpus, options);
  std::vector<int> times(1000);
  for (int epoch = 0; epoch < 9; ++epoch) {
    const Ids pairs = next_epoch(batcher);
    ASSERT_EQ(pairs.size(), 1000);
    const auto in_first = [](int pair) { return pair < 900; };
    EXPECT_EQ(std::ranges::count_if(pairs, in_first), 500);
    EXPECT_EQ(std::ranges::count_if(pairs, [](int pair) { return pair >= 970; }), 200);
    // They are mixed throughout, and do not come one after another.
    EXPECT_NEAR(std::count_if(pairs.begin(), pairs.begin() + 200, in_first), 100, 25);
    for (const int pair : pairs) ++times[pair];
  }
  // No pair is favoured within its corpus.
  EXPECT_THAT(std::span(times).first(900), Each(5));
  EXPECT_THAT(std::span(times).subspan(900, 70), Each(AnyOf(38, 39)));
  EXPECT_THAT(std::span(times).last(30), Each(60));
}

TEST(Mixture, FollowsTheSeedAlone) {
  const ParallelCorpus corpus = numbered_pairs(2000);
  const auto first_epoch = [&](std::uint64_t seed, int threads) {
    Batcher batcher(corpus,
                    {.seed = seed, .threads = threads, .parts = {{1900, 700}, {100, 1300}}});
    return next_epoch(batcher);
  };
  EXPECT_EQ(first_epoch(1, 1), first_epoch(1, 3));
  const Ids one = first_epoch(1, 1);
  const Ids other = first_epoch(2, 1);
  EXPECT_NE(std::set(one.begin(), one.end()), std::set(other.begin(), other.end()));
}

constexpr const char* kPairs[][2] = {
    {"Hôm nay tôi đang học tiếng Việt.", "Today I am learning Vietnamese."},
    {"Tôi gặp Nam, ở đây.", "I met Nam here."},
    {"Phòng 12 ở đây.", "Room 12 is here."}};

std::shared_ptr<const PieceModel> learn(const PieceOptions& options) {
  WordCounts words;
  for (int i = 0; i < 20; ++i) {
    for (const auto& pair : kPairs) {
      words.add(pair[0]);
      words.add(pair[1]);
    }
  }
  return learn_pieces(words, options);
}

Vocabulary tagged(const Vocabulary& plain) {
  return with_tags(plain, std::vector<std::string>{"<bt>", "<2vi>"}, {});
}

TEST(Tags, AreOneTokenInEveryKindOfVocabulary) {
  for (const Vocabulary& plain :
       {Vocabulary({"Tôi", "gặp", "Nam"}), Vocabulary(learn({.size = 500}), {}),
        Vocabulary(learn({.size = 500, .kind = PieceKind::kBpe}), {})}) {
    const Vocabulary vocabulary = tagged(plain);
    ASSERT_EQ(vocabulary.size(), plain.size() + 2);
    EXPECT_EQ(tagged(vocabulary).fingerprint(), vocabulary.fingerprint());
    EXPECT_EQ(tag_id(vocabulary, "<2vi>"), plain.size() + 1);
    EXPECT_THROW(tag_id(plain, "<2vi>"), std::invalid_argument);

    Ids expected = plain.encode("Tôi gặp Nam");
    expected.insert(expected.begin(), plain.size());
    EXPECT_EQ(vocabulary.encode("<bt> Tôi gặp Nam"), expected);
    const auto& model = vocabulary.pieces();
    if (!model) continue;
    EXPECT_EQ(model->kind(), plain.pieces()->kind());
    const auto sampler = model->kind() == PieceKind::kBpe ? make_bpe_sampler(*model, 1)
                                                          : make_unigram_sampler(model, 0.01, {});
    Ids sample;
    sampler->draw(expected, Random(1, 1), sample);
    EXPECT_EQ(sample.front(), plain.size());
    EXPECT_EQ(vocabulary.decode(sample), "<bt> Tôi gặp Nam");
  }
}

TEST(PieceLearning, KeepsToItsCoresAndLearnsTheSamePieces) {
  const auto cores_of_a_new_thread = [] {
    return std::async(std::launch::async,
                      [] {
                        cpu_set_t cores;
                        sched_getaffinity(0, sizeof cores, &cores);
                        return CPU_COUNT(&cores);
                      })
        .get();
  };
  const int all = cores_of_a_new_thread();
  {
    const CoreLimit limit(1);
    EXPECT_EQ(cores_of_a_new_thread(), 1);
  }
  EXPECT_EQ(learn({.size = 500, .cores = 1})->bytes(), learn({.size = 500})->bytes());
  EXPECT_EQ(cores_of_a_new_thread(), all);
}

class Noisy : public ::testing::Test {
 protected:
  using Counts = std::map<std::pair<std::string, std::string>, int>;

  Noisy() {
    for (int i = 0; i < 10; ++i) {
      for (const auto& pair : kPairs) {
        corpus_.source.sentences.push_back(vocabulary_.encode(std::string("<bt> ") + pair[0]));
        corpus_.target.sentences.push_back(vocabulary_.encode(pair[1]));
      }
    }
  }

  std::shared_ptr<const Noise> noise(const NoiseRates& rates, const Sentences& sources) const {
    return std::make_shared<Noise>(model_, model_, rates, "vi", sources, 2);
  }

  /// How often each text comes out. A side that is unchanged is empty.
  Counts draw(const Noise& noise, int pair, int times) const {
    Counts counts;
    NoisyPair noisy;
    for (int i = 0; i < times; ++i) {
      noise.draw(corpus_.source.sentences[pair], corpus_.target.sentences[pair], Random(1, i),
                 noisy);
      const std::string source = vocabulary_.decode(noisy.source);
      EXPECT_EQ(vocabulary_.encode(source), noisy.source) << "cut as when translating: " << source;
      ++counts[{source, vocabulary_.decode(noisy.target)}];
    }
    return counts;
  }
  Counts draw(const NoiseRates& rates, int pair, int times) const {
    return draw(*noise(rates, corpus_.source.sentences), pair, times);
  }

  const Vocabulary vocabulary_ = tagged({learn({.size = 500, .single_digits = true}), {}});
  const std::shared_ptr<const PieceModel> model_ = vocabulary_.pieces();
  ParallelCorpus corpus_;
};

TEST_F(Noisy, SourcesLoseTheirDiacriticsAtTheGivenRate) {
  Counts counts = draw({.diacritics = 0.3}, 0, 1000);
  EXPECT_EQ(counts.size(), 2);
  EXPECT_NEAR((counts[{"<bt> Hom nay toi dang hoc tieng Viet.", ""}]), 300, 45);
  EXPECT_EQ(without_diacritics("Đừng Łódź naïve が й कि"), "Dung Lodz naive が й कि");
}

TEST_F(Noisy, SourcesChangeTheirCaseAndNothingElse) {
  Counts counts = draw({.cases = 1}, 1, 400);
  for (const auto& entry : counts) {
    EXPECT_THAT(to_lower(entry.first.first, "vi"), AnyOf("", "<bt> tôi gặp nam, ở đây."));
    EXPECT_EQ(entry.first.second, "");
  }
  EXPECT_NEAR((counts[{"<bt> tôi gặp nam, ở đây.", ""}]), 200, 30);
  EXPECT_NEAR((counts[{"<bt> Tôi Gặp Nam, Ở Đây.", ""}]), 100, 30);
  EXPECT_GT((counts[{"<bt> Tôi GẶP NAM, ở đây.", ""}]), 0);
}

TEST_F(Noisy, WordsComeOutTheSameWhetherOrNotTheyWerePrepared) {
  const NoiseRates rates{.cases = 0.7, .diacritics = 0.5};
  EXPECT_EQ(draw(rates, 0, 100), draw(*noise(rates, {}), 0, 100));
}

TEST_F(Noisy, BothSidesGetTheSameTextToCopy) {
  const auto between = [](const std::string& text, std::string_view start, std::string_view end) {
    EXPECT_TRUE(text.starts_with(start) && text.ends_with(end)) << text;
    return text.substr(start.size(), text.size() - start.size() - end.size());
  };
  std::set<std::string> kinds;
  for (const auto& entry : draw({.copies = 1}, 1, 60)) {
    const std::string text = between(entry.first.first, "<bt> Tôi gặp ", ", ở đây.");
    EXPECT_EQ(between(entry.first.second, "I met ", " here."), text);
    kinds.insert(!has_digit(text) ? "name" : has_capital(text) ? "code" : "number");
  }
  EXPECT_THAT(kinds, ElementsAre("code", "name", "number"));

  const Counts rooms = draw({.copies = 1}, 2, 60);
  EXPECT_EQ(rooms.size(), 60);
  for (const auto& entry : rooms) {
    const std::string text = between(entry.first.first, "<bt> Phòng ", " ở đây.");
    EXPECT_THAT(text, MatchesRegex("[-A-Z0-9]+"));
    EXPECT_EQ(between(entry.first.second, "Room ", " is here."), text);
  }

  // These sides share no word, so the text goes at one end of both.
  for (const auto& entry : draw({.copies = 1}, 0, 60)) {
    std::string source = entry.first.first;
    replace_all(source, kPairs[0][0], kPairs[0][1]);
    EXPECT_EQ(source, "<bt> " + entry.first.second);
    EXPECT_NE(entry.first.second, kPairs[0][1]);
  }
}

TEST_F(Noisy, BatchesAreDrawnAfreshWithinTheirLimitsAndResumeExactly) {
  const int longest =
      std::max(corpus_.source.sentences.longest(), corpus_.target.sentences.longest()) + 16;
  const Sampling sampling{make_unigram_sampler(model_, 0.2, {}), longest};
  const BatchOptions options{.seed = 4,
                             .classes = {{longest / 2, 8}, {longest + 1, 4}},
                             .source = sampling,
                             .target = sampling,
                             .parts = {{20, 8}, {10, 22}},
                             .noise = noise({0.3, 0.3, 0.3}, corpus_.source.sentences)};
  Batcher batcher(corpus_, options);
  std::vector<std::multiset<std::string>> epochs(3);
  while (batcher.position().epoch < 3) {
    const BatchPosition position = batcher.position();
    const Batch batch = batcher.next();
    const Batch resumed = Batcher(corpus_, options, position).next();
    ASSERT_TRUE(batch.source == resumed.source && batch.target == resumed.target);
    EXPECT_LE(std::max(batch.source.longest(), batch.target.longest()),
              batch.size() > 4 ? longest / 2 : longest);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      EXPECT_EQ(batch.source[i].front(), tag_id(vocabulary_, "<bt>"));
      epochs[position.epoch].insert(vocabulary_.decode(batch.source[i]));
    }
  }
  EXPECT_EQ(epochs[0].size(), 30);
  EXPECT_GT(std::set(epochs[0].begin(), epochs[0].end()).size(), 6);
  EXPECT_NE(epochs[0], epochs[1]);
}

TEST(Capitals, AreFoldedIntoTheCaseThatTheVocabularyKnows) {
  const Vocabulary words({"tôi", "Tôi", "ở", "Hà", "Nội", "nội", "TED", ".", "&quot;", "&apos;s"});
  const auto fold = [](const Vocabulary& vocabulary, const char* line) {
    return fold_capitals(line, vocabulary, "vi", [](std::string word) { return word; })
        .value_or("unchanged");
  };
  EXPECT_EQ(fold(words, "TÔI Ở HÀ NỘI . &quot; TÔI &apos;S TED VN12 XYZ TÔI"),
            "Tôi ở Hà Nội . &quot; Tôi &apos;s TED VN12 XYZ tôi");
  for (const char* line : {"TÔI ở HÀ NỘI", "TED .", "VN123-B4", "你好", ""}) {
    EXPECT_EQ(fold(words, line), "unchanged") << line;
  }
  EXPECT_EQ(fold(Vocabulary({"tôi", "ở", "đây"}), "TÔI Ở ĐÂY"), "tôi ở đây");
  EXPECT_EQ(fold(Vocabulary({"tôi", "ở", "TÔI", "Ở"}), "TÔI Ở"), "unchanged");
  for (const PieceKind kind : {PieceKind::kUnigram, PieceKind::kBpe}) {
    const Vocabulary pieces(learn({.size = 500, .kind = kind}), {});
    EXPECT_EQ(fold(pieces, "TÔI GẶP NAM, Ở ĐÂY. HỌC TIẾNG VIỆT."),
              "Tôi gặp Nam, ở đây. Học tiếng Việt.");
  }
  EXPECT_EQ(restore_capitals("it &apos;s <unk> ở Straße", "en"), "IT &apos;S <unk> Ở STRASSE");
  EXPECT_EQ(restore_capitals("iyi &quot;", "tr"), "İYİ &quot;");
}

TEST(Copies, AreRepairedOnlyWhereTheyAreNearMisses) {
  EXPECT_EQ(repair_copies("Mã là 482913.", "The code is 48213."), "The code is 482913.");
  EXPECT_EQ(repair_copies("Mã là 482913.", "It is 4829133, ok"), "It is 482913, ok");
  EXPECT_EQ(repair_copies("Chuyến VN123-B4 trễ", "Vn12-B4 is late"), "VN123-B4 is late");
  EXPECT_EQ(repair_copies("từ 111222 đến 987654", "to 98764 from 11222"), "to 987654 from 111222");
  EXPECT_EQ(repair_copies("123456 và 123457", "123456 and 12345"), "123456 and 123457");
  for (const auto& pair :
       std::vector<std::pair<const char*, const char*>>{{"150000 đồng", "150,000 dong"},
                                                        {"150.000 đồng", "15,000 dong"},
                                                        {"2500000 người", "2.5 million people"},
                                                        {"gọi 0901234567", "call 090123 4567"},
                                                        {"năm 1990", "in the 90s, or 1991"},
                                                        {"100km", "100 kilometres"},
                                                        {"do COVID-19", "COVID-19-related"},
                                                        {"123456 và 123457", "123457"},
                                                        {"mã 482913", "the code"}}) {
    EXPECT_EQ(repair_copies(pair.first, pair.second), pair.second);
  }
}

}  // namespace
}  // namespace baton::data
