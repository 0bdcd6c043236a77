// Expected figures for BLEU and chrF are sacreBLEU 2.6.0's.

#include <cmath>
#include <optional>

#include "data/text/utf8.h"
#include "src/metrics/bleu.h"
#include "src/metrics/chrf.h"
#include "src/metrics/ter.h"
#include "src/metrics/tokenizer.h"
#include "src/metrics/training_metrics.h"
#include "src/metrics/unicode.h"
#include "tests/data/expect_error.h"

namespace baton::metrics {
namespace {

using Lines = std::vector<std::string>;

constexpr double kFourDecimals = 5e-5;

std::string tokens(std::string_view line, Tokenizer tokenizer, bool lowercase = false) {
  const std::u32string spaced = tokenize(prepare(line, lowercase), tokenizer);
  std::string joined;
  for (const std::u32string_view word : split_words(spaced)) {
    if (!joined.empty()) joined += ' ';
    for (const char32_t c : word) data::append_utf8(joined, c);
  }
  return joined;
}

void expect_tokens(std::string_view line, std::string_view v13a, std::string_view intl) {
  EXPECT_EQ(tokens(line, Tokenizer::k13a), v13a);
  EXPECT_EQ(tokens(line, Tokenizer::kIntl), intl);
}

double bleu(const Lines& hypotheses, const Lines& references, Smoothing smoothing = Smoothing::kExp,
            std::optional<double> value = {}) {
  const Bleu metric({Tokenizer::kNone, false, smoothing, value});
  BleuStatistics sum;
  for (std::size_t i = 0; i < hypotheses.size(); ++i) {
    sum += metric.statistics(hypotheses[i], Lines{references[i]});
  }
  return metric.score(sum).score;
}

double training(std::string_view name, const Lines& hypotheses, const Lines& references) {
  return evaluate(name, hypotheses, references);
}

TEST(Tokenizer, SplitsAsSacrebleuDoes) {
  expect_tokens("It costs $1,000.50, in 2013.", "It costs $ 1,000.50 , in 2013 .",
                "It costs $ 1,000.50 , in 2013.");
  expect_tokens("well-known 3-4 don't", "well-known 3 - 4 don't", "well - known 3-4 don ' t");
  expect_tokens("It &apos;s &quot;ok&quot;", "It & apos ; s \" ok \"",
                "It & apos ; s & quot ; ok & quot ;");
  expect_tokens("<unk> a@@ b", "< unk > a @ @ b", "< unk > a @ @ b");
  expect_tokens("“Việt Nam”…", "“Việt Nam”…", "“ Việt Nam ” …");
  expect_tokens("&amp;lt; &amp;quot;", "< & quot ;", "& amp ; lt ; & amp ; quot ;");
}

TEST(Tokenizer, KeepsSacrebleusQuirks) {
  expect_tokens("a<skipped>b c-\nd\ne", "ab cd e", "a < skipped > b c - d e");
  expect_tokens("a..1 2013. \u00A0", "a . .1 2013 .", "a . .1 2013.");
  EXPECT_EQ(tokens("a\u00A0z\u2028y\x1Cx\u200Bw.", Tokenizer::kNone), "a z y x\u200Bw.");
}

TEST(Tokenizer, SplitsChineseAndCharactersAsSacrebleuDoes) {
  const std::string line = " .5元—好𠀀𠀁 &amp; 3.";
  EXPECT_EQ(tokens(line, Tokenizer::kZh), ".5 元 — 好 𠀀𠀁 & amp ; 3.");
  EXPECT_EQ(tokens(line, Tokenizer::kChar), ". 5 元 — 好 𠀀 𠀁 & a m p ; 3 .");
}

TEST(Tokenizer, TellsWhichTextLacksSpaces) {
  for (const char* line : {"今天的天气很好。", "私は毎日学校へ行きます。", "วันนี้อากาศดีมาก",
                           "我用 Baton 训练一个翻译模型。"}) {
    EXPECT_TRUE(lacks_spaces(Lines{line})) << line;
  }
  for (const char* line : {"今天 的 天气 很 好 。", "วันนี้ อากาศ ดี มาก", "오늘은 날씨가 좋습니다.",
                           "A well-known e-mail, isn't it?", "Tôi yêu Việt Nam.", "...", ""}) {
    EXPECT_FALSE(lacks_spaces(Lines{line})) << line;
  }
}

TEST(Ter, CountsAShiftedPhraseAsOneEdit) {
  const auto edits = [](const std::string& hypothesis, const Lines& references) {
    return Ter().statistics(hypothesis, references).edits;
  };
  EXPECT_EQ(edits("d e f a b c g", {"a b c d e f g"}), 1);
  EXPECT_EQ(edits("d e f a b c x", {"a b c d e f g h"}), 3);
  EXPECT_EQ(edits("", {"a b"}), 2);
  EXPECT_EQ(edits("a b c", {"x", "a b d", ""}), 1);
  EXPECT_EQ(Ter().statistics("a", Lines{"a b", "a"}).reference_length, 1.5);
  EXPECT_EQ(Ter::score(Ter().statistics("a b", Lines{""})), 100);
  EXPECT_EQ(Ter::score(Ter().statistics("", Lines{""})), 0);
}

TEST(Tokenizer, LowercasesAsPythonDoes) {
  EXPECT_EQ(tokens("VIỆT ĐỨC ẞ ǅ İ", Tokenizer::kNone, true), "việt đức ß ǆ i\u0307");
  EXPECT_EQ(tokens("ΟΔΟΣ Σ ΣΑ ΑΣ. ΑΣ'Α Α'Σ", Tokenizer::kNone, true), "οδος σ σα ας. ασ'α α'ς");
}

TEST(Bleu, SmoothsOrdersWithoutAMatch) {
  const Lines hypothesis = {"a b c x d"};
  const Lines reference = {"a b c y d"};
  EXPECT_NEAR(bleu(hypothesis, reference), 42.7287, kFourDecimals);
  EXPECT_EQ(bleu(hypothesis, reference, Smoothing::kNone), 0);
  EXPECT_NEAR(bleu(hypothesis, reference, Smoothing::kFloor), 28.5744, kFourDecimals);
  EXPECT_NEAR(bleu(hypothesis, reference, Smoothing::kFloor, 0.5), 42.7287, kFourDecimals);
  EXPECT_NEAR(bleu(hypothesis, reference, Smoothing::kAddK), 53.1830, kFourDecimals);
  EXPECT_NEAR(bleu(hypothesis, reference, Smoothing::kAddK, 2), 63.2456, kFourDecimals);
  EXPECT_EQ(Bleu({.smoothing = Smoothing::kFloor}).settings(),
            "case:mixed|eff:no|tok:13a|smooth:floor[0.10]");
}

TEST(Bleu, IsZeroWithoutMatchesOrFourGrams) {
  EXPECT_EQ(bleu({"a b c"}, {"a b c"}), 0);
  EXPECT_EQ(bleu({"a b c d"}, {"e f g h"}), 0);
  EXPECT_EQ(bleu({""}, {"a"}), 0);
  EXPECT_EQ(bleu({""}, {""}), 0);
}

TEST(Bleu, CountsNoTokensForEmptyLinesAndDoubledSpaces) {
  EXPECT_NEAR(bleu({"a b c d e", ""}, {"a b c d e", "f g"}), 67.0320, kFourDecimals);
  EXPECT_NEAR(bleu({"a b c d  e f"}, {"a b c d e f"}), 100, kFourDecimals);
}

TEST(Bleu, ClipsByAnyOneReferenceAndTakesTheClosestLength) {
  const BleuStatistics statistics =
      Bleu().statistics("a a a b", Lines{"a a x y z", "a b x", "x y z x y z x"});
  EXPECT_EQ(statistics.matches, (std::array<std::int64_t, 4>{3, 2, 0, 0}));
  EXPECT_EQ(statistics.totals, (std::array<std::int64_t, 4>{4, 3, 2, 1}));
  EXPECT_EQ(statistics.reference_length, 3);
}

TEST(Chrf, AveragesOnlyTheOrdersThatBothSidesHave) {
  EXPECT_EQ(Chrf::score(Chrf().statistics("a b c", Lines{"a b c"})), 100);
  EXPECT_EQ(Chrf::score(Chrf().statistics("", Lines{"a"})), 0);
  const ChrfStatistics statistics = Chrf().statistics("abc", Lines{"a"});
  EXPECT_EQ(statistics.orders[0].hypothesis, 3);
  EXPECT_EQ(statistics.orders[1].hypothesis, 0);
}

TEST(Chrf, TakesTheFirstOfTheBestReferences) {
  EXPECT_EQ(Chrf().statistics("a", Lines{"xy", "abc", "z"}).orders[0].reference, 3);
  EXPECT_EQ(Chrf().statistics("a", Lines{"xy", "z"}).orders[0].reference, 2);
}

TEST(Chrf, DetachesOneMarkFromAWord) {
  const ChrfStatistics statistics = Chrf({.word_order = 2}).statistics("(hi) (a", Lines{"(hi ) a"});
  // The words are "(hi", ")", "(", "a" against "(", "hi", ")", "a".
  const ChrfStatistics::Counts words = statistics.orders[kChrfCharacterOrders];
  EXPECT_EQ(words.hypothesis, 4);
  EXPECT_EQ(words.matches, 3);
}

TEST(TrainingMetrics, BleuIsUnsmoothedAndTakesTokensAsTheyAre) {
  EXPECT_EQ(training("bleu", {"a b c x d"}, {"a b c y d"}), 0);
  EXPECT_EQ(training("bleu", {"a b c"}, {"a b c"}), 0);
  EXPECT_NEAR(training("bleu", {"a b c d e."}, {"a b c d e ."}),
              100 * std::exp(1 - 6.0 / 5) * std::pow(0.2, 0.25), 1e-9);
  EXPECT_EQ(training("bleu", {"a b c\u00A0d"}, {"a b c d"}), 0);
}

// tensorflow/nmt counts an empty token in both cases, and gives 80.8765 and 48.8923.
TEST(TrainingMetrics, BleuCountsNoEmptyTokens) {
  EXPECT_NEAR(training("bleu", {"a b c d e", ""}, {"a b c d e", "f g"}), 67.0320, kFourDecimals);
  EXPECT_NEAR(training("BLEU", {"a b c d  e f"}, {"a b c d e f"}), 100, kFourDecimals);
}

TEST(TrainingMetrics, RougeIsTheMeanOfSentenceScores) {
  // The common subsequence has 3 words, so precision is 3/4, recall 3/6, and beta 1.5.
  const double first = 3.25 * 0.5 * 0.75 / (0.5 + 2.25 * 0.75);
  EXPECT_NEAR(training("rouge", {"a c x e", "", "a b"}, {"a b c d e a", "a", "a b"}),
              100 * (first + 0 + 1) / 3, 1e-9);
}

TEST(TrainingMetrics, AccuraciesCompareLinesAndPositions) {
  const Lines hypotheses = {"a b ", "a x c", "", ""};
  const Lines references = {"a b", "a b c d", "a", ""};
  EXPECT_EQ(training("accuracy", hypotheses, references), 50);
  EXPECT_EQ(training("word_accuracy", hypotheses, references), 62.5);
}

TEST(TrainingMetrics, CompareTextInNfc) {
  for (const char* name : {"bleu", "rouge", "accuracy", "word_accuracy", "chrf"}) {
    EXPECT_NEAR(training(name, {"Vie\u0323\u0302t b c d"}, {"Vi\u1EC7t b c d"}), 100, 1e-9) << name;
  }
}

TEST(TrainingMetrics, RefuseWrongNamesAndCounts) {
  using Error = std::invalid_argument;
  testing::expect_error<Error>([] { check_training_metric("blue"); },
                               {"--metrics", "'blue'", "word_accuracy"});
  testing::expect_error<Error>([] { training("bleu", {"a"}, {}); }, {"1 hypotheses", "0 ref"});
}

}  // namespace
}  // namespace baton::metrics
