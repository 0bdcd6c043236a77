// Tokens, vocabularies and the vectors that go with them.

#include "data/vocabulary/vocabulary.h"

#include <fmt/format.h>

#include "data/io/line_reader.h"
#include "data/text/text.h"
#include "data/text/utf8.h"
#include "data/vocabulary/embeddings.h"
#include "tests/data/expect_error.h"
#include "tests/support/files.h"

namespace baton::data {
namespace {

using Ids = std::vector<std::int32_t>;
using testing::expect_error;

const std::string kComposed = "Vi\u1EC7t";
const std::string kDecomposed = "Vie\u0323\u0302t";
const std::string kSpecials = "<unk>\n<s>\n</s>\n";

void expect_nfc(std::string text, const std::string& normal) {
  const bool differs = text != normal;
  EXPECT_EQ(normalize_nfc(text), differs);
  EXPECT_EQ(text, normal);
}

Vocabulary load(std::string_view text, const VocabularyOptions& options = {}) {
  const testing::TempDir dir;
  return Vocabulary::load(dir.write("vocab.vi", text), options);
}

void expect_reloads(const Vocabulary& vocabulary, const VocabularyOptions& options = {}) {
  const Vocabulary again = load(vocabulary.serialize(), options);
  ASSERT_EQ(again.size(), vocabulary.size());
  for (std::int32_t id = 0; id < again.size(); ++id) {
    ASSERT_EQ(again.find(vocabulary.token(id)), id);
  }
  EXPECT_EQ(again.fingerprint(), vocabulary.fingerprint());
}

TEST(Utf8, RoundTripsEveryCodePointAndRefusesTheRest) {
  std::u32string code_points;
  std::string text;
  for (char32_t c = 0; c <= 0x10FFFF; c = c == 0xD7FF ? 0xE000 : c + 1) {
    code_points += c;
    append_utf8(text, c);
  }
  EXPECT_EQ(find_invalid_utf8(text), std::string::npos);
  EXPECT_TRUE(to_code_points(text) == code_points);
  for (const char* bad : {"\x80", "\xC1\xBF", "\xC3", "\xC3(", "\xE0\x9F\xBF", "\xE1\xBB(",
                          "\xED\xA0\x80", "\xED\xBF\xBF", "\xF0\x8F\xBF\xBF", "\xF0\x9F\x98",
                          "\xF4\x90\x80\x80", "\xF8\x88\x80\x80\x80"}) {
    EXPECT_EQ(find_invalid_utf8(std::string("nine long") + bad), 9U);
  }
}

TEST(Nfc, ComposesEverySpellingOfALetter) {
  for (const char* text : {"Vie\u0323\u0302t", "Vie\u0302\u0323t", "Vi\u00EA\u0323t",
                           "Vi\u1EB9\u0302t", "Vi\u1EC7t"}) {
    expect_nfc(text, kComposed);
  }
  expect_nfc("a\u0301 long stretch of ASCII \u0111 o\u031B\u0300",
             "\u00E1 long stretch of ASCII \u0111 \u1EDD");
  expect_nfc("\u1112\u1161\u11AB \uD558\u11AB", "\uD55C \uD55C");
  expect_nfc("\u212B a\u0341 \u0958 \U0001D15E", "\u00C5 \u00E1 \u0915\u093C \U0001D157\U0001D165");
}

TEST(Nfc, LeavesEverythingElseAlone) {
  for (const char* text :
       {"", "plain", "\u0323", "a \u0323 \u200B", "\u2026 \uFB01 \u00A0 😀", "\uAC00\u11A7"}) {
    expect_nfc(text, text);
  }
  expect_nfc("a\xFF", "a\xFF");
}

TEST(Nfc, ComposesALongLineAndOrdersItsMarks) {
  std::string text;
  std::string normal;
  for (int i = 0; i < 2000; ++i) {
    text += std::string(i % 7, 'x') + "Vie\u0302\u0323t\u1112\u1161\u11AB";
    normal += std::string(i % 7, 'x') + kComposed + "\uD55C";
  }
  ASSERT_TRUE(normalize_nfc(text));
  EXPECT_TRUE(text == normal);
}

TEST(Nfc, LosesNoMarkOfAnEndlessRun) {
  std::string text = "x";
  for (int i = 0; i < 50000; ++i) text += "\u0301\u0323";
  ASSERT_TRUE(normalize_nfc(text));
  EXPECT_TRUE(text.starts_with("x\u0323\u0323"));
  const std::u32string marks = to_code_points(text);
  EXPECT_EQ(std::ranges::count(marks, U'\u0301'), 50000);
  EXPECT_EQ(std::ranges::count(marks, U'\u0323'), 50000);
}

TEST(Tokens, AreSplitOnRunsOfAsciiSpace) {
  EXPECT_EQ(split_tokens("  a  b\tc\r1\u00A02 \u200B "),
            (std::vector<std::string_view>{"a", "b", "c", "1\u00A02", "\u200B"}));
  EXPECT_EQ(split_tokens("12345678 a\1!\x1F 1234567890123456"),
            (std::vector<std::string_view>{"12345678", "a\1!\x1F", "1234567890123456"}));
  EXPECT_TRUE(split_tokens(" \t ").empty());
}

TEST(Tokens, AreQuotedShortAndWithoutControlCharacters) {
  EXPECT_EQ(quote("a\x1B[0m"), "'a\\x1B[0m'");
  const std::string start(59, 'x');
  EXPECT_EQ(quote(start + "\u1EC7tail"), "'" + start + "\u1EC7...'");
}

TEST(Subwords, AreJoined) {
  EXPECT_EQ(join_subwords("un@@ believ@@  able a@@b", parse_subwords("bpe")), "unbelievable a@@b");
  EXPECT_EQ(join_subwords("it is cu@@ t@@", Subwords::kBpe), "it is cut");
  EXPECT_EQ(join_subwords("▁Xin ▁ch ào ▁ ! ▁", parse_subwords("spm")), "Xin chào !");
  EXPECT_EQ(join_subwords(" a@@  ▁b ", parse_subwords("")), "a@@ ▁b");
  EXPECT_EQ(join_subwords("", Subwords::kBpe), "");
  expect_error<std::invalid_argument>([] { parse_subwords("wpm"); }, {"--subword_option", "wpm"});
}

TEST(Vocabulary, NumbersTokensByLine) {
  const Vocabulary vocabulary = load(kSpecials + "a\nb\n");
  EXPECT_EQ(vocabulary.size(), 5);
  EXPECT_FALSE(vocabulary.specials_prepended());
  EXPECT_EQ(vocabulary.sos_id(), 1);
  EXPECT_EQ(vocabulary.eos_id(), 2);
  EXPECT_EQ(vocabulary.encode(" b  new\ta "), (Ids{4, kUnknownId, 3}));
  EXPECT_EQ(vocabulary.encode("  "), Ids{});
  EXPECT_EQ(vocabulary.decode(Ids{4, 0, 3, 2, 4}), "b <unk> a");
  EXPECT_THROW(vocabulary.decode(Ids{5}), std::out_of_range);
  EXPECT_THROW(vocabulary.token(-1), std::out_of_range);
}

TEST(Vocabulary, TellsApartTokensThatStartAlike) {
  std::vector<std::string> tokens(1000);
  for (int i = 0; i < 1000; ++i) tokens[i] = "prefix" + std::to_string(i);
  const Vocabulary vocabulary(tokens);
  for (int i = 0; i < 1000; ++i) {
    ASSERT_EQ(vocabulary.encode(tokens[i] + " " + tokens[i] + "x " + tokens[i]),
              (Ids{i + 3, kUnknownId, i + 3}));
  }
  EXPECT_EQ(vocabulary.find(""), std::nullopt);
}

TEST(Vocabulary, PrependsTheSpecialTokens) {
  const VocabularyOptions options{.sos = "<bos>", .eos = "<eos>"};
  const Vocabulary vocabulary = load("a\nb\n<s>\n", options);
  EXPECT_TRUE(vocabulary.specials_prepended());
  EXPECT_EQ(vocabulary.serialize(), "<unk>\n<bos>\n<eos>\na\nb\n<s>\n");
  expect_reloads(vocabulary, options);
}

TEST(Vocabulary, FindsBoundariesAnywhereWithoutTheCheck) {
  const VocabularyOptions options{.check_special_token = false};
  const Vocabulary vocabulary({"\uFEFFfirst", "</s>", "a", "<s>"}, options);
  EXPECT_EQ(vocabulary.sos_id(), 3);
  EXPECT_EQ(vocabulary.eos_id(), 1);
  EXPECT_EQ(vocabulary.encode("a new"), (Ids{2, 0}));
  expect_reloads(vocabulary, options);
  expect_error([&] { load("a\nb\n<s>\n", options); }, {"vocab.vi", "--eos", "'</s>'"});
}

TEST(Vocabulary, IsTheSameHoweverItWasSaved) {
  const Vocabulary clean = load(kSpecials + kComposed + "\n");
  const Vocabulary messy = load("\xEF\xBB\xBF<unk> \r\n <s>\r\n</s>\t\r\n" + kDecomposed + "\n\n");
  EXPECT_EQ(messy.serialize(), clean.serialize());
  EXPECT_EQ(messy.encode(kDecomposed + " " + kComposed), (Ids{3, 3}));
}

TEST(Vocabulary, KeepsIdsWhenNormalFormsCollide) {
  const Vocabulary vocabulary =
      load(kSpecials + kDecomposed + "\n\u0323\n\u200B\n" + kComposed + "\na\u0301\na\u0341\nz\n");
  EXPECT_EQ(vocabulary.size(), 10);
  EXPECT_EQ(vocabulary.encode(kDecomposed + " \u0323 \u200B \u00E1 z"), (Ids{6, 4, 5, 7, 9}));
  expect_reloads(vocabulary);
}

TEST(Vocabulary, SplitsOnlyUnknownWordsAtUnicodeSpaces) {
  const Vocabulary vocabulary = load(kSpecials + "a\nb\n1\u00A0000\n");
  const std::string line = "\uFEFFa\u00A0\u2009b\u3000 1\u00A0000 \u00A0 é\u2028a\u200Bb";
  EXPECT_EQ(vocabulary.encode(line), (std::vector<std::int32_t>{3, 4, 5, 0, 0}));
  EXPECT_EQ(vocabulary.split(line),
            (std::vector<std::string>{"a", "b", "1\u00A0000", "é", "a\u200Bb"}));
}

TEST(Vocabulary, FindsAFoldedToneInEitherSpelling) {
  const Vocabulary vocabulary({"hòa", "Thuỷ", "khỏe", "khoẻ", "tòa_nhà"}, {.fold_tones = true});
  EXPECT_EQ(vocabulary.encode("hòa hoà Thủy Thuỷ khỏe khoẻ toà_nhà hoá hoa"),
            (Ids{3, 3, 4, 4, 6, 6, 7, 0, 0}));
}

TEST(Vocabulary, NamesADuplicateAndBothLines) {
  expect_error([] { load(kSpecials + "a\nb\na\n"); }, {"vocab.vi, line 6", "'a'", "on line 4"});
  expect_error([] { load(kSpecials + "a\n<unk>\n"); }, {"line 5", "'<unk>'", "on line 1"});
  expect_error([] { load("a\nb\nb\n"); }, {"line 3", "'b'", "on line 2"});
  expect_error([] { load("a\n<unk>\nb\n<unk>\n"); }, {"line 4", "'<unk>'", "earlier line"});
  expect_error([] { load("a\n</s>\nb\n<unk>\nb\n"); }, {"line 5", "'b'", "on line 3"});
}

TEST(Vocabulary, RefusesWhatIsNotOneTokenALine) {
  expect_error([] { load(kSpecials + "\na\n"); }, {"vocab.vi, line 4", "empty"});
  expect_error([] { load("the 120\nof all\na 3\n"); }, {"line 2", "'of all'", "one token"});
  expect_error([] { load("a\nBoeing 747\nb\n"); }, {"line 2", "'Boeing 747'", "no counts"});
  expect_error([] { load("</s>: 0\n<unk>: 1\nthe: 2\n"); }, {"line 1", "YAML"});
  expect_error([] { load("a\nb\n"); }, {"vocab.vi", "at least 3"});
  expect_error([] { load(std::string(kMaxVocabularySize + 1, '\n')); }, {"limit of 4194304"});
}

TEST(Vocabulary, ReadsCountsAndScoresBesideTokens) {
  for (const char* text : {"the 120\n7 80\n: 3\n", "the\t-1.5\n7\t-2e-3\n:\t-4\n",
                           "    120 the\n     80 7\n      3 :\n",
                           "<unk>\n<s>\n</s>\nthe 9 #fairseq:overwrite\n7 2\n: 1\n"}) {
    const Vocabulary vocabulary = load(text);
    EXPECT_EQ(vocabulary.serialize(), kSpecials + "the\n7\n:\n") << text;
    EXPECT_THAT(vocabulary.notes().all().at(0).text(), ::testing::EndsWith("left out (3 in all)"));
  }
  expect_error([] { load("word,count\nthe,120\n7,80\nof,3\na,2\n"); },
               {"line 2", "'the,120' is a row of CSV"});
  EXPECT_EQ(load("1,5\n2,5\n3,5\n").size(), 6);
}

TEST(Vocabulary, ReadsOtherToolkitsSpecialTokens) {
  EXPECT_EQ(load("<s>\n<pad>\n</s>\n<unk>\na\n").serialize(), kSpecials + "<pad>\na\n");
  EXPECT_EQ(load("<blank> 1\n<s> 2\n</s> 3\na 4\n").serialize(), kSpecials + "<blank>\na\n");
  EXPECT_EQ(load("[PAD]\n[UNK]\na\n").serialize(), kSpecials + "[PAD]\n[UNK]\na\n");
  const Vocabulary moved = load("a\nb\n<unk>\n");
  EXPECT_EQ(moved.encode("a new b"), (Ids{3, 0, 4}));
  EXPECT_THAT(moved.notes().all().at(0).text(), ::testing::HasSubstr("line 3: a special token"));
  expect_reloads(moved);
}

TEST(Vocabulary, ReadsIcelandicEthAsVietnameseD) {
  const std::vector<std::string> words = {"\u0110ừng", "\u0111i", "\u00D0ó", "Gu\u00F0ni"};
  const std::string line = "\u00D0ừng \u0189ừng \u00F0i \u00D0ó \u0110ó Gu\u00F0ni";
  EXPECT_EQ(Vocabulary(words, {.fold_eth = true}).encode(line), (Ids{3, 3, 4, 5, 5, 6}));
  EXPECT_EQ(Vocabulary(words).encode(line), (Ids{0, 0, 0, 5, 0, 6}));
  std::string text = "“\u00D0i” vi\u00F0 ư Ố";
  prepare_line(text, {.fold_eth = true}, true);
  EXPECT_EQ(text, "“\u0110i” vi\u00F0 ư Ố");
  for (std::string indent; indent.size() < 16; indent += ' ') {
    for (const char* word : {"\u00D0ừng", "\u0189ừng", "\u00F0i", "\u0256i"}) {
      EXPECT_NE(Vocabulary(words, {.fold_eth = true}).encode(indent + word), Ids{0}) << word;
    }
  }
}

TEST(Vocabulary, RefusesImpossibleBoundaryTokens) {
  expect_error<std::invalid_argument>([] { load(kSpecials, {.sos = ""}); }, {"--sos"});
  expect_error<std::invalid_argument>([] { load(kSpecials, {.eos = "a b"}); }, {"--eos"});
  expect_error<std::invalid_argument>([] { load(kSpecials, {.eos = "<s>"}); }, {"must differ"});
}

TEST(Vocabulary, HasAFingerprintOfItsOrder) {
  EXPECT_NE(load("a\nb\nc\n").fingerprint(), load("b\na\nc\n").fingerprint());
  // Model folders store this figure.
  EXPECT_EQ(load("a\nb\nc\n").fingerprint(), 0x54F7C8B981623A4DU);
}

TEST(Vocabulary, KeepsEveryIdOfIwslt15) {
  if (testing::external_data().empty()) GTEST_SKIP() << "BATON_TEST_DATA is not set";
  const auto path = testing::external_data() / "iwslt15/vocab.vi";
  const Vocabulary vocabulary = Vocabulary::load(path);
  ASSERT_EQ(vocabulary.size(), 7709);
  std::int32_t id = 0;
  for (const std::string& line : read_lines(path)) ASSERT_EQ(vocabulary.encode(line), Ids{id++});
}

PretrainedEmbeddings embeddings(std::string_view text) {
  const testing::TempDir dir;
  return load_embeddings(dir.write("glove.vi", text), load(kSpecials + "a\n" + kComposed));
}

TEST(Embeddings, ReadsGloveAndWord2vecAlike) {
  const std::string vectors =
      "other 9 9\n<s> 9 9\na 9 9\n" + kDecomposed + " -1.5e-1 1e-60 \r\n\na +1 2.5\n";
  for (const std::string& text : {vectors, "5 2\n" + vectors}) {
    const PretrainedEmbeddings table = embeddings(text);
    EXPECT_EQ(table.rows, 5);
    EXPECT_EQ(table.width, 2);
    EXPECT_EQ(table.values, (std::vector<float>{0, 0, 0, 0, 0, 0, 1, 2.5F, -0.15F, 0}));
  }
}

TEST(Embeddings, PrefersTheExactSpelling) {
  const auto table = embeddings("a 1\n" + kComposed + " 2\n" + kDecomposed + " 3\n");
  EXPECT_EQ(table.values, (std::vector<float>{0, 0, 0, 1, 2}));
}

TEST(Embeddings, SkipsAndCountsMalformedLines) {
  for (const std::string bad : {". . . 1 2", "b 1", "a 1 0,5", "a nan 1", "caf\xC3 1 2", "1 2.5"}) {
    const auto table =
        embeddings(fmt::format("{0}\nb 0 0\na 1 2\nc 0 0\n{0}\n{1} 3 4\n", bad, kComposed));
    EXPECT_EQ(table.values, (std::vector<float>{0, 0, 0, 0, 0, 0, 1, 2, 3, 4})) << bad;
    ASSERT_EQ(table.notes.all().size(), 1) << bad;
    EXPECT_THAT(table.notes.all()[0].text(), ::testing::MatchesRegex(".*line 1: .*2 in all."));
  }
}

TEST(Embeddings, SaysWhichWordsAreCovered) {
  EXPECT_EQ(embeddings("a 1 2\n").covered, (std::vector<bool>{false, false, false, true, false}));
}

TEST(Embeddings, NamesWhatIsWrong) {
  expect_error([] { embeddings("other 1 2\n"); }, {"glove.vi", "no vector for any token"});
  expect_error([] { embeddings("2 2\na \x80\x3F\nb \xFF\n"); }, {"line 2", "text form"});
  expect_error([] { embeddings("1 3\na 1 2\n"); }, {"line 2", "width 3"});
  expect_error([] { embeddings("a 1 0,5\n"); }, {"line 1", "'0,5'"});
  expect_error([] { embeddings("a 1 nan\n"); }, {"line 1", "'nan'"});
  expect_error([] { embeddings("a 1 1e39\n"); }, {"line 1", "'1e39'"});
  expect_error([] { embeddings("5 99999999999\n"); }, {"line 1", "1 to 16384"});
  expect_error([] { embeddings("a\n"); }, {"line 1", "width 0"});
  expect_error([] { embeddings(""); }, {"glove.vi", "no vectors"});
}

}  // namespace
}  // namespace baton::data
