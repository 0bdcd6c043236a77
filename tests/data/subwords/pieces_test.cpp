// Learning, using and sampling SentencePiece models. The library itself is the reference.

#include "data/subwords/pieces.h"

#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <map>
#include <random>
#include <set>

#include "data/batches/batcher.h"
#include "data/subwords/piece_learning.h"
#include "data/subwords/piece_sampler.h"
#include "data/text/utf8.h"
#include "tests/data/expect_error.h"
#include "tests/support/files.h"

namespace baton::data {
namespace {

using Ids = std::vector<std::int32_t>;
using testing::expect_error;

/// Sentences of made-up words, some far commoner than others.
std::vector<std::string> sentences(int count) {
  const std::vector<std::string> starts = {"th", "ng", "đ", "kh", "b", "tr", "m", "l"};
  const std::vector<std::string> ends = {"ường", "ôi", "iết", "an", "ệ", "oà", "ưa", "inh"};
  std::mt19937 generator(3);
  const auto pick = [&](const auto& list) {
    return list[std::min(generator() % 8, generator() % 8)];
  };
  std::vector<std::string> lines(count);
  for (std::string& line : lines) {
    for (auto words = 1 + generator() % 12; words > 0; --words) {
      for (auto parts = 1 + generator() % 2; parts > 0; --parts) {
        line += pick(starts);
        line += pick(ends);
      }
      line += words > 1 ? " " : ".";
    }
  }
  return lines;
}

std::shared_ptr<const PieceModel> learn(const PieceOptions& options) {
  WordCounts words;
  for (const std::string& line : sentences(400)) words.add(line);
  return learn_pieces(words, options);
}

class Pieces : public ::testing::TestWithParam<PieceKind> {
 protected:
  std::shared_ptr<const PieceSampler> sampler(const Sentences& typical = {}) const {
    return unigram_ ? make_unigram_sampler(model_, strength_, typical)
                    : make_bpe_sampler(*model_, strength_);
  }

  ParallelCorpus corpus() const {
    ParallelCorpus made;
    for (const std::string& line : sentences(1500)) {
      made.source.sentences.push_back(vocabulary_.encode(line));
      made.target.sentences.push_back(vocabulary_.encode(line));
    }
    return made;
  }

  const bool unigram_ = GetParam() == PieceKind::kUnigram;
  const float strength_ = unigram_ ? 0.2F : 0.15F;
  const std::shared_ptr<const PieceModel> model_ = learn({.size = 360, .kind = GetParam()});
  const Vocabulary vocabulary_{model_, {}};
};

TEST_P(Pieces, AreLearntToSizeAndAlikeEveryTime) {
  EXPECT_EQ(vocabulary_.size(), 360);
  EXPECT_EQ(model_->kind(), GetParam());
  EXPECT_EQ(vocabulary_.encode("thường").size(), 1);
  EXPECT_EQ(learn({.size = 360, .kind = GetParam()})->bytes(), model_->bytes());
}

TEST_P(Pieces, LoseNoLetter) {
  for (const std::string line :
       {"thường ngôi.", "Ỡ ﬁ … ① 漢字 🙂 a\u200Bb\u00A0c", "<s> </s> <unk> <0x41>",
        "a\u2581b \u2581", "&apos; @@ \u2585", ""}) {
    const Ids ids = vocabulary_.encode(line);
    EXPECT_EQ(vocabulary_.decode(ids), line);
    EXPECT_EQ(vocabulary_.split(line).size(), ids.size());
    for (const std::int32_t id : ids) EXPECT_GT(id, vocabulary_.eos_id()) << line;
  }
  EXPECT_EQ(vocabulary_.encode("thu\u031Bo\u031B\u0300ng \t le\u0323\u0302"),
            vocabulary_.encode("thường lệ"));
}

TEST_P(Pieces, NeverSpellALineEndOrInvalidText) {
  const Ids ids = {*vocabulary_.find("<0x41>"), *vocabulary_.find("<0x0A>"),
                   *vocabulary_.find("<0x00>"), *vocabulary_.find("<0xE1>")};
  EXPECT_EQ(vocabulary_.decode(ids), "A \uFFFD");
}

TEST_P(Pieces, CutAsTheLibraryDoesWithOrWithoutACache) {
  sentencepiece::SentencePieceProcessor library;
  ASSERT_TRUE(library.LoadFromSerializedProto(model_->bytes()).ok());
  PieceCache cache;
  Ids ids;
  for (std::string line : sentences(600)) {
    EXPECT_EQ(vocabulary_.encode(line), library.EncodeAsIds(line));
    vocabulary_.encode(line, ids, &cache);
    EXPECT_EQ(ids, library.EncodeAsIds(line));
  }
}

TEST_P(Pieces, AreSampledAsTheLibrarySamplesThem) {
  constexpr int kDraws = 20000;
  sentencepiece::SentencePieceProcessor library;
  ASSERT_TRUE(library.LoadFromSerializedProto(model_->bytes()).ok());
  for (const std::string line : {"thường", "ngôithan", "đôi Z ban"}) {
    const auto own = sampler();
    std::map<Ids, double> surplus;
    Ids sample;
    for (int draw = 0; draw < kDraws; ++draw) {
      own->draw(vocabulary_.encode(line), Random(1, draw), sample);
      surplus[sample] += 1.0 / kDraws;
      surplus[library.SampleEncodeAsIds(line, -1, strength_)] -= 1.0 / kDraws;
    }
    EXPECT_GT(surplus.size(), 1) << line;
    // Six standard deviations of the difference between two shares.
    for (const auto& entry : surplus) EXPECT_NEAR(entry.second, 0, 0.03) << line;
  }
}

TEST_P(Pieces, SamplesKeepTheTextAndIgnoreWhatWasPrepared) {
  const ParallelCorpus text = corpus();
  const auto prepared = sampler(text.source.sentences);
  const auto unprepared = sampler();
  Ids sample;
  Ids again;
  for (std::size_t i = 0; i < text.size(); ++i) {
    prepared->draw(text.source.sentences[i], Random(i, 0), sample);
    unprepared->draw(text.source.sentences[i], Random(i, 0), again);
    EXPECT_EQ(sample, again);
    EXPECT_EQ(vocabulary_.decode(sample), vocabulary_.decode(text.source.sentences[i]));
  }
}

TEST_P(Pieces, BatchesAreSampledAfreshWithinTheirLimitsAndResumeExactly) {
  const ParallelCorpus text = corpus();
  const int longest = text.source.sentences.longest() + 2;
  const Sampling sampling{sampler(), longest};
  BatchOptions options{.seed = 4,
                       .classes = {{10, 200}, {20, 100}, {longest + 1, 50}},
                       .source = sampling,
                       .target = sampling};
  Batcher unbroken(text, options);
  options.threads = 3;
  std::array<std::multiset<Ids>, 2> epochs;
  std::size_t alike = 0;
  for (BatchPosition at; at.epoch < 2;) {
    const Batch batch = unbroken.next();
    const Batch resumed = Batcher(text, options, at).next();
    EXPECT_EQ(resumed.source, batch.source);
    EXPECT_EQ(resumed.target, batch.target);
    EXPECT_LE(std::max(batch.source.longest(), batch.target.longest()), longest);
    const int length = std::max(batch.source.longest(), batch.target.longest() + 1);
    EXPECT_LE(batch.size(), length <= 10 ? 200 : (length <= 20 ? 100 : 50));
    for (std::size_t i = 0; i < batch.size(); ++i) {
      epochs[at.epoch].emplace(batch.source[i].begin(), batch.source[i].end());
      alike += std::ranges::equal(batch.source[i], batch.target[i]) ? 1 : 0;
    }
    at = batch.next;
  }
  EXPECT_EQ(epochs[0].size(), text.size());
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_LT(alike, text.size()) << "the sides should be drawn independently";
}

INSTANTIATE_TEST_SUITE_P(, Pieces, ::testing::Values(PieceKind::kUnigram, PieceKind::kBpe),
                         [](const auto& which) {
                           return which.param == PieceKind::kBpe ? "bpe" : "unigram";
                         });

TEST(PieceLearning, CopesWithSizesThatDoNotFit) {
  EXPECT_EQ(learn({.size = 60})->pieces().size(), 60 + 256);
  EXPECT_LT(learn({.size = 30000})->pieces().size(), 30000);
  expect_error<std::invalid_argument>([] { learn({.size = 10}); },
                                      {"--sentencepiece_vocab_size=10", "at least"});
}

TEST(PieceLearning, RaisesADefaultSizeForALargeAlphabet) {
  WordCounts words;
  for (char32_t letter = U'一'; letter < U'一' + 1200; letter += 2) {
    words.add(from_code_points(std::u32string{letter, letter + 1}));
  }
  EXPECT_THROW(learn_pieces(words, {.size = 1000}), std::invalid_argument);
  const Vocabulary vocabulary(learn_pieces(words, {.size = 1000, .may_grow = true}), {});
  EXPECT_TRUE(vocabulary.find("一").has_value());
  EXPECT_EQ(learn({.size = 360, .may_grow = true})->bytes(), learn({.size = 360})->bytes());
}

TEST(PieceModel, TakesEscapedTextAsPlainLetters) {
  const auto model = learn({.size = 360});
  const Vocabulary escaped(model, {.escaped = true});
  EXPECT_EQ(escaped.encode("ban &apos;m &amp;"), Vocabulary(model, {}).encode("ban 'm &"));
  EXPECT_EQ(escaped.decode(escaped.encode("ban &apos;m &amp;")), "ban &apos;m &amp;");
  EXPECT_NE(escaped.fingerprint(), Vocabulary(model, {}).fingerprint());
}

TEST(PieceModel, TakesAModelWithOtherIdsAndRules) {
  const testing::TempDir dir;
  std::string text;
  for (const std::string& line : sentences(200)) text += line + "\n";
  ASSERT_TRUE(sentencepiece::SentencePieceTrainer::Train({{"input", dir.write("text", text)},
                                                          {"model_prefix", dir / "other"},
                                                          {"vocab_size", "120"},
                                                          {"pad_id", "0"},
                                                          {"eos_id", "1"},
                                                          {"unk_id", "2"},
                                                          {"bos_id", "-1"},
                                                          {"split_by_whitespace", "false"},
                                                          {"user_defined_symbols", "than"},
                                                          {"minloglevel", "2"}})
                  .ok());
  const auto model = PieceModel::load(dir / "other.model");
  const Vocabulary vocabulary(model, {});
  EXPECT_FALSE(model->cuts_words_alone());
  const std::string line = "thường thôi than ngôi thường.";
  const Ids best = vocabulary.encode(line);
  EXPECT_EQ(vocabulary.decode(best), line);
  const auto sampler = make_unigram_sampler(model, 0.1, {});
  Ids sample;
  for (int draw = 0; draw < 50; ++draw) {
    sampler->draw(best, Random(0, draw), sample);
    EXPECT_EQ(vocabulary.decode(sample), line);
    EXPECT_EQ(std::ranges::count(sample, vocabulary.find("than")), 1);
  }
  EXPECT_EQ(vocabulary.decode(vocabulary.encode("ban Z")), "ban \u2047");
  EXPECT_EQ(vocabulary.join(vocabulary.split("ban Z")), "ban Z");

  for (const auto& wrong : {dir / "other.vocab", dir.write("empty", "")}) {
    expect_error([&] { PieceModel::load(wrong); }, {wrong, "not a SentencePiece model"});
  }
}

}  // namespace
}  // namespace baton::data
