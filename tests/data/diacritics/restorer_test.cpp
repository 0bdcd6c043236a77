#include "data/diacritics/restorer.h"

#include <cmath>

#include "data/io/compress.h"
#include "tests/data/expect_error.h"
#include "tests/support/files.h"

namespace baton::data {
namespace {

using testing::expect_error;

TrigramModel model_in(std::string_view arpa) {
  const testing::TempDir folder;
  LineReader reader(folder.write("model.arpa.gz", gzip(arpa)));
  return TrigramModel(reader);
}

/// "ban" has three readings. Only two words of context tell the last two sentences apart.
std::string learnt() {
  std::vector<std::string> lines;
  for (int i = 0; i < 3; ++i) {
    lines.insert(lines.end(), {"Cảm ơn bạn .", "Họ bán &quot; nhà &quot; ở Đà Nẵng .",
                               "Đây là cái bàn .", "Ta đi ra cửa .", "Nó bò ra cua ."});
  }
  return learn_diacritics(lines, "vi");
}

TEST(Diacritics, ComeBackAsTheContextSuggests) {
  const DiacriticRestorer restorer(model_in(learnt()), "vi");
  EXPECT_EQ(restorer.restore("cam on ban"), "cảm ơn bạn");
  EXPECT_EQ(restorer.restore("Day la cai ban."), "Đây là cái bàn.");
  EXPECT_EQ(restorer.restore("ta di ra cua"), "ta đi ra cửa");
  EXPECT_EQ(restorer.restore("no bo ra cua"), "nó bò ra cua");
}

TEST(Diacritics, LeaveCaseSpacingSignsAndUnknownWords) {
  const DiacriticRestorer restorer(model_in(learnt()), "vi");
  EXPECT_EQ(restorer.restore(" HO BAN\t\"nha\"  o Da Nang"), " HỌ BÁN\t\"nhà\"  ở Đà Nẵng");
  EXPECT_EQ(restorer.restore("ho ban &quot; nha &quot;"), "họ bán &quot; nhà &quot;");
  EXPECT_EQ(restorer.restore("Cam on Peter — VN123-B4 😀"), "Cảm ơn Peter — VN123-B4 😀");
  EXPECT_EQ(restorer.restore(""), "");
}

TEST(Diacritics, AreLackingOnlyWhereNoLetterHasOne) {
  EXPECT_TRUE(lacks_diacritics("toi dang hoc “tieng viet”…"));
  EXPECT_FALSE(lacks_diacritics("toi đang hoc"));
  EXPECT_FALSE(lacks_diacritics("to\u0302i dang hoc"));
  EXPECT_FALSE(lacks_diacritics("12 + 3"));
  EXPECT_EQ(learn_diacritics(std::vector<std::string>{"toi dang hoc"}, "vi"), "");
}

TEST(TrigramModel, GivesEveryContextProbabilitiesThatAddUpToOne) {
  const TrigramModel model = model_in(learnt());
  const auto words = static_cast<TrigramModel::Word>(model.words().size());
  for (TrigramModel::Word pair = 0; pair < words * words; ++pair) {
    double sum = 0;
    for (TrigramModel::Word next = 0; next < words; ++next) {
      sum += std::pow(10, model.log_probability(pair / words, pair % words, next));
    }
    // The file rounds each of three logarithms by up to 0.005.
    ASSERT_NEAR(sum, 1, 0.035) << pair / words << ", " << pair % words;
  }
}

TEST(TrigramModel, BacksOffAsArpaFilesDo) {
  const TrigramModel model = model_in(
      "Made elsewhere\r\n\\data\\\r\nngram 1=2\r\n\r\n\\1-grams:\r\n-1 a -0.5\r\n-2\tb\t-4\r\n"
      "\\2-grams:\r\n-0.25 a b -8\r\n-16 b b\r\n\\3-grams:\r\n-0.125 a b a\r\n\\end\\\r\n");
  constexpr TrigramModel::Word kA = 3;
  constexpr TrigramModel::Word kB = 4;
  EXPECT_EQ(model.log_probability(kA, kB, kA), -0.125);
  EXPECT_EQ(model.log_probability(kA, kB, kB), -8 - 16);
  EXPECT_EQ(model.log_probability(kB, kA, kB), -0.25);
  EXPECT_EQ(model.log_probability(kB, kA, kA), -0.5 - 1);
}

TEST(TrigramModel, NamesWhatIsWrongWithAFile) {
  const auto expect_refusal = [](const std::string& rest, const std::string& cause) {
    expect_error([&] { model_in("\\1-grams:\n-1 a\n" + rest); }, {"model.arpa.gz", cause});
  };
  expect_refusal("", "cut short");
  expect_refusal("nan b\n", "'nan' is not a number");
  expect_refusal("\\2-grams:\n-1 a b\n", "'b' is not among the 1-grams");
  expect_refusal("\\2-grams:\n-1 a\n", "a probability and 2 words");
  expect_refusal("\\4-grams:\n", "up to trigrams");
}

}  // namespace
}  // namespace baton::data
