// Expected figures are sacreBLEU 2.6.0's.

#include "src/metrics/score.h"

#include <nlohmann/json.hpp>

#include "data/text/moses.h"
#include "data/text/text.h"
#include "src/metrics/training_metrics.h"
#include "tests/data/expect_error.h"
#include "tests/support/files.h"
#include "tests/support/toy_task.h"

namespace baton::metrics {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;
using ::testing::StartsWith;
using Json = nlohmann::json;
using testing::expect_error;

constexpr double kFourDecimals = 5e-5;
constexpr std::string_view kHypotheses = "The cat sat on the mat.\n(Hello) there, World!\nab\n";

class ScoreTest : public ::testing::Test {
 protected:
  void add_reference(std::string_view text) {
    const std::string name = "ref" + std::to_string(request_.references.size());
    request_.references.push_back(dir_.write(name, text));
  }
  void add_first_reference() { add_reference("The cat is on the mat.\nHello there, world!\na\n"); }

  std::string text(std::string_view hypotheses) const {
    data::LineReader reader(dir_.write("hyp", hypotheses));
    return score(request_, reader);
  }
  Json json(std::string_view hypotheses) {
    request_.json = true;
    return Json::parse(text(hypotheses));
  }
  double figure(std::string_view hypotheses, const char* metric) {
    return json(hypotheses).at(metric).get<double>();
  }

  testing::TempDir dir_;
  ScoreRequest request_;
};

TEST_F(ScoreTest, PrintsALineWithASignatureForEachMetric) {
  add_first_reference();
  EXPECT_THAT(
      text(kHypotheses),
      MatchesRegex(
          R"(BLEU\|nrefs:1\|case:mixed\|eff:no\|tok:13a\|smooth:exp\|version:baton-[0-9.]+ = )"
          R"(28\.87 66\.7/41\.7/20\.0/12\.5 )"
          R"(\(BP = 1\.000 ratio = 1\.154 hyp_len = 15 ref_len = 13\))"
          "\n"
          R"(chrF2\|nrefs:1\|case:mixed\|eff:yes\|nc:6\|nw:0\|space:no\|version:baton-[0-9.]+ = )"
          "60\\.38\n"));
}

TEST_F(ScoreTest, GivesUnroundedJsonForSeveralReferences) {
  add_first_reference();
  add_reference("A cat sat on the red mat .\n(Hello) to you, World\n\n");
  request_.metrics = {"bleu", "chrf", "chrf++"};
  const Json result = json(kHypotheses);
  EXPECT_NEAR(result.at("bleu").get<double>(), 55.83948264724179, 1e-10);
  EXPECT_NEAR(result.at("chrf").get<double>(), 61.1890231943757, 1e-10);
  EXPECT_NEAR(result.at("chrf++").get<double>(), 61.647727895584836, 1e-10);
  EXPECT_THAT(result.at("signatures").at("chrf++").get<std::string>(),
              StartsWith("nrefs:2|case:mixed|eff:yes|nc:6|nw:2|"));
  EXPECT_EQ(result.at("details").at("bleu").at("ref_len").get<int>(), 15);
  EXPECT_EQ(result.at("sentences").get<int>(), 3);
  EXPECT_TRUE(result.at("notes").empty());
}

TEST_F(ScoreTest, AppliesEachSettingToItsOwnMetric) {
  add_first_reference();
  request_.lowercase = true;
  EXPECT_NEAR(figure(kHypotheses, "bleu"), 45.4783, kFourDecimals);
  EXPECT_NEAR(figure(kHypotheses, "chrf"), 60.3755, kFourDecimals);
  request_.chrf_word_order = 2;
  EXPECT_NEAR(figure(kHypotheses, "chrf"), 59.9327, kFourDecimals);
  request_.chrf_word_order = 0;
  request_.chrf_lowercase = true;
  EXPECT_NEAR(figure(kHypotheses, "chrf"), 73.0267, kFourDecimals);
}

TEST_F(ScoreTest, SaysWhenNormalisingChangedTheText) {
  add_reference("t\u00F4i y\u00EAu Vi\u1EC7t Nam\n");
  const std::string decomposed = "to\u0302i ye\u0302u Vie\u0323\u0302t Nam\n";
  EXPECT_THAT(text(decomposed), HasSubstr("|norm:nfc|"));
  EXPECT_THAT(text(decomposed), HasSubstr("Note: Normalising to NFC changed 1 "));
  EXPECT_NEAR(figure(decomposed, "bleu"), 100, kFourDecimals);
  request_.normalize = false;
  EXPECT_NEAR(figure(decomposed, "bleu"), 15.9736, kFourDecimals);
  EXPECT_THAT(text(decomposed), Not(HasSubstr("norm:nfc")));
}

TEST_F(ScoreTest, NotesTextThatLooksTokenised) {
  std::string lines;
  for (int i = 0; i < 100; ++i) lines += "It is so .\n";
  add_reference(lines);
  EXPECT_THAT(text(lines), HasSubstr("looks tokenised"));
  request_.tokenize = "none";
  EXPECT_THAT(text(lines), Not(HasSubstr("Note")));
}

TEST_F(ScoreTest, CountsLinesByLfAlone) {
  add_reference("\xEF\xBB\xBFw x y z\r\nw x y z");
  EXPECT_NEAR(figure("w\rx y z\nw x\u2028y z\n", "bleu"), 100, kFourDecimals);
}

TEST_F(ScoreTest, RefusesUnequalAndEmptyInput) {
  add_reference("a\n\nb\nc\n");
  expect_error([&] { text("a\nb\nc\n"); }, {"hyp has 3 lines", "ref0 has 4"});
  request_.references.clear();
  add_reference("");
  expect_error([&] { text(""); }, {"no lines"});
}

TEST_F(ScoreTest, ReadsOneMoreBlankLineAtTheEndOfAnyFile) {
  const std::string lines = "a b c d\n\ne f g h\n";
  add_reference(lines);
  const std::string clean = text(lines);
  for (const char* blank : {"\n", "\r\n", " \t\n", " "}) {
    dir_.write("ref0", lines);
    EXPECT_EQ(text(lines + blank), clean);
    dir_.write("ref0", lines + blank);
    EXPECT_EQ(text(lines), clean);
  }
  add_reference(lines);
  request_.baseline = dir_.write("baseline", lines + "\n");
  EXPECT_EQ(json(lines + "\n")["sentences"], 3);
  EXPECT_EQ(json(lines + "\n\n")["sentences"], 3);
  expect_error([&] { text(lines + "\nx\n"); }, {"hyp has 5 lines", "ref1 has 3"});
  expect_error([&] { text("\n" + lines); }, {"hyp has 4 lines", "ref1 has 3"});
}

TEST_F(ScoreTest, RefusesEndlessInputAndAHugeReference) {
  const auto refusal = [&](const std::string& script) {
    const testing::Outcome outcome =
        testing::Process({"sh", "-c", script, testing::baton_command({}).front(), dir_ / "ref0"})
            .wait();
    EXPECT_EQ(outcome.status, 1);
    return outcome.err;
  };
  add_reference("y\ny\n");
  EXPECT_THAT(refusal(R"(yes | "$0" score --ref "$1")"),
              MatchesRegex(".*standard input has more than [0-9]+ lines, but .*ref0 has 2;.*"));
  EXPECT_THAT(
      refusal(R"(yes '' | head -n 3000000 | gzip >"$1.gz"; "$0" score --ref "$1.gz" <"$1")"),
      MatchesRegex(".*ref0.gz has more than [0-9]+ lines, but standard input has 2;.*"));
}

TEST_F(ScoreTest, ScoresChineseAndNamesItsTokenisers) {
  const std::string output = "他说：“我有3.5个GPU。”\n今天天气很好，we're happy.\n";
  add_reference("他说：“我有4个GPU。”\n今天的天气很好，we're glad.\n");
  request_.metrics = {"bleu", "ter"};
  EXPECT_THAT(text(output),
              MatchesRegex(".*--tokenize zh.*--tokenize char.*--ter_asian_support.*"));
  request_.tokenize = "zh";
  request_.ter.tokens = {.normalized = true, .asian_support = true};
  EXPECT_THAT(text(output), Not(HasSubstr("Note")));
  EXPECT_NEAR(figure(output, "bleu"), 62.3643, kFourDecimals);
  EXPECT_NEAR(figure(output, "ter"), 13.6364, kFourDecimals);
  request_.tokenize = "char";
  request_.ter.tokens.no_punct = true;
  EXPECT_NEAR(figure(output, "bleu"), 60.6188, kFourDecimals);
  EXPECT_NEAR(figure(output, "ter"), 16.6667, kFourDecimals);
}

TEST(ChineseDevSet, GetsANoticeAndItsOwnTokeniser) {
  using testing::operator+;
  const std::vector<std::string> lines = {"今天的天气很好。"};
  EXPECT_EQ(evaluate("bleu", lines, lines), 0);
  for (const char* metric : {"bleu", "sacrebleu"}) {
    EXPECT_NEAR(evaluate(metric, lines, lines, "", "zh"), 100, kFourDecimals);
  }
  const testing::ToyTask task;
  task.files().write("dev.vi", "một hai\n");
  task.files().write("dev.en", lines[0]);
  const auto messages = [&](const std::string& folder, const std::string& tokenizer) {
    const testing::Outcome outcome =
        testing::run_baton(task.train(task.path(folder)) +
                           testing::Arguments{"--num_train_steps=1", "--tokenize=" + tokenizer});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  };
  EXPECT_THAT(messages("plain", ""), HasSubstr("--tokenize zh"));
  EXPECT_THAT(messages("split", "zh"), Not(HasSubstr("--tokenize zh")));
}

TEST_F(ScoreTest, GivesTerWithEachOfItsSettings) {
  add_first_reference();
  request_.metrics = {"ter"};
  EXPECT_THAT(text(kHypotheses),
              StartsWith("TER|nrefs:1|case:lc|tok:tercom|norm:no|punct:yes|asian:no|version:"));
  EXPECT_NEAR(figure(kHypotheses, "ter"), 30, kFourDecimals);
  request_.ter = {.case_sensitive = true};
  EXPECT_NEAR(figure(kHypotheses, "ter"), 40, kFourDecimals);
  request_.ter = {.tokens = {.normalized = true}};
  EXPECT_NEAR(figure(kHypotheses, "ter"), 30.7692, kFourDecimals);
  request_.ter = {.tokens = {.no_punct = true}};
  EXPECT_NEAR(figure(kHypotheses, "ter"), 20, kFourDecimals);
}

TEST_F(ScoreTest, ScoresEachSentence) {
  add_first_reference();
  request_.metrics = {"bleu", "chrf", "ter"};
  request_.sentence_level = true;
  EXPECT_EQ(text(kHypotheses),
            "48.8923\t67.1727\t16.6667\n15.6197\t53.7818\t33.3333\n0.0000\t83.3333\t100.0000\n");
  const Json bleu = json("The cat is on the mat.\n\na\n")["details"]["bleu"];
  EXPECT_THAT(bleu["sentence_scores"].get<std::vector<double>>(),
              ::testing::ElementsAre(DoubleNear(100, 1e-9), 0, DoubleNear(100, 1e-9)));
  EXPECT_THAT(bleu["sentence_signature"].get<std::string>(), HasSubstr("|eff:yes|"));
}

TEST_F(ScoreTest, MatchesSacrebleusTerOnARealSystem) {
  if (testing::external_data().empty()) GTEST_SKIP() << "BATON_TEST_DATA is not set";
  request_ = {.references = {testing::external_data() / "iwslt15/tst2013.en"}, .metrics = {"ter"}};
  const auto output = testing::external_data() / "scoring/tst2013.tfnmt-noattn.en";
  EXPECT_NEAR(figure(testing::read_file(output), "ter"), 85.30754265190062, 1e-9);
}

TEST_F(ScoreTest, RefusesWrongSettingsBeforeReading) {
  const auto expect_refused = [this](ScoreRequest request, const std::string& part) {
    request_ = std::move(request);
    expect_error<std::invalid_argument>([&] { text("a\n"); }, {part});
  };
  const std::vector<std::filesystem::path> absent = {dir_ / "absent"};
  expect_refused({}, "--ref");
  expect_refused({.references = absent, .metrics = {}}, "--metrics");
  expect_refused({.references = absent, .metrics = {"wer"}}, "chrf++ or ter, not 'wer'");
  expect_refused({.references = absent, .tokenize = "ja"}, "--tokenize");
  expect_refused({.references = absent, .smooth_method = "x"}, "--smooth_method");
  expect_refused({.references = absent, .smooth_value = 1}, "floor or add-k");
  expect_refused({.references = absent, .smooth_method = "floor", .smooth_value = -1}, "negative");
  expect_refused({.references = absent, .chrf_word_order = 7}, "--chrf_word_order");
  expect_refused({.references = absent, .confidence = true, .sentence_level = true}, "--json");
}

/// Forty sentences, with about one word in `every` wrong, or none.
std::string sentences_with_errors(int every) {
  const auto words = data::split_tokens("the cat sat on a mat and one dog ran to it");
  std::string text;
  for (int i = 0; i < 40; ++i) {
    for (int j = 0; j < 5 + i % 7; ++j) {
      text.append(every > 0 && (i * 5 + j * 3) % every == 0 ? "x" : words[(i + j) % 12])
          .append(" ");
    }
    text.back() = '\n';
  }
  return text;
}

TEST(Bootstrap, DrawsWhatNumpyDraws) {
  NumpyChoices small(kSacrebleuSeed);
  for (const unsigned drawn : {886, 288, 1000, 401, 258, 1011}) EXPECT_EQ(small.below(1268), drawn);
  NumpyChoices large((std::uint64_t{1} << 40) + 5);
  for (const unsigned drawn :
       {42477235U, 1349911287U, 1117753746U, 1761688279U, 2698308901U, 454198945U}) {
    EXPECT_EQ(large.below(3'000'000'000), drawn);
  }
}

TEST_F(ScoreTest, BootstrapsAsSacrebleuDoes) {
  const auto expect = [](const Json& details, double mean, double half_width, double baseline,
                         double p) {
    EXPECT_NEAR(details["confidence"]["mean"], mean, kFourDecimals);
    EXPECT_NEAR(details["confidence"]["half_width"], half_width, kFourDecimals);
    EXPECT_NEAR(details["baseline"]["score"], baseline, kFourDecimals);
    EXPECT_NEAR(details["baseline"]["p_value"], p, kFourDecimals);
  };
  add_reference(sentences_with_errors(0));
  request_.confidence = true;
  EXPECT_THAT(text(sentences_with_errors(11)),
              MatchesRegex(".*bs:1000.seed:12345.* = 77.75 .μ = 77.77 ± 4.97. .*"));
  request_.baseline = dir_.write("baseline", sentences_with_errors(10));
  EXPECT_THAT(text(sentences_with_errors(11)),
              HasSubstr("baseline = 75.07 (μ = 75.03 ± 3.06), difference = +2.69, p = 0.1538"));
  const Json one = json(sentences_with_errors(11))["details"];
  expect(one["bleu"], 77.77403, 4.96573, 75.06664, 0.153846);
  expect(one["chrf"], 84.06274, 3.37029, 81.97552, 0.127872);
  add_reference(sentences_with_errors(22));
  expect(json(sentences_with_errors(11))["details"]["bleu"], 88.6893, 4.72677, 77.76234, 0.000999);
  EXPECT_EQ(json(sentences_with_errors(10))["details"]["bleu"]["baseline"]["p_value"], 1);

  dir_.write("baseline", "one line\n");
  expect_error([&] { text(sentences_with_errors(11)); }, {"baseline has 1 line", "ref0 has 40"});
}

TEST_F(ScoreTest, DetokenizesAllSidesOnRequest) {
  const std::vector<std::string> hypotheses = {"I don &apos;t know , he said &quot; no &quot; ."};
  const std::vector<std::string> references = {"I don &apos;t know , she said &quot; no &quot; ."};
  add_reference("I don't know, she said \"no\".\n");
  const double ordinary = figure("I don't know, he said \"no\".\n", "bleu");
  dir_.write("ref0", references[0]);
  EXPECT_NE(figure(hypotheses[0], "bleu"), ordinary);
  request_.detokenize = "en";
  EXPECT_EQ(figure(hypotheses[0], "bleu"), ordinary);
  EXPECT_THAT(text(hypotheses[0]), HasSubstr("|detok:en|"));
  EXPECT_EQ(evaluate("sacrebleu", hypotheses, references, "en"), ordinary);
}

// What a perfect system would lose if its ordinary output were tokenised again for scoring.
TEST(MosesRoundTrip, CostsNextToNothingOnIwslt15) {
  if (testing::external_data().empty()) GTEST_SKIP() << "BATON_TEST_DATA is not set";
  for (const std::string name : {"tst2012.en", "tst2012.vi", "tst2013.en", "tst2013.vi"}) {
    const std::string language = name.substr(name.size() - 2);
    const auto references = data::read_lines(testing::external_data() / "iwslt15" / name);
    std::vector<std::string> again;
    for (const std::string& line : references) {
      const std::string ordinary = data::moses_detokenize(line, language);
      EXPECT_THAT(ordinary, Not(::testing::AnyOf(HasSubstr("&apos;"), HasSubstr(" ,"))));
      again.push_back(data::moses_tokenize(ordinary, language));
    }
    const double bleu = evaluate("bleu", again, references);
    RecordProperty(name, std::to_string(bleu));
    EXPECT_GT(bleu, 99.8) << name;
  }
}

TEST_F(ScoreTest, MatchesSacrebleuOnRealSystems) {
  if (testing::external_data().empty()) GTEST_SKIP() << "BATON_TEST_DATA is not set";
  const auto folder = testing::external_data() / "scoring";
  const std::vector<std::string> rows = data::read_lines(folder / "expected.tsv");
  ASSERT_GE(rows.size(), 2U);
  ASSERT_EQ(rows[0],
            "hypothesis\treference\tbleu_none\tbleu_13a\tbleu_intl\tbleu_13a_lowercase\tchrf\t"
            "chrf++");
  const std::vector<ScoreRequest> columns = {{.metrics = {"bleu"}, .tokenize = "none"},
                                             {.metrics = {"bleu"}},
                                             {.metrics = {"bleu"}, .tokenize = "intl"},
                                             {.metrics = {"bleu"}, .lowercase = true},
                                             {.metrics = {"chrf"}},
                                             {.metrics = {"chrf++"}}};
  for (std::size_t row = 1; row < rows.size(); ++row) {
    const auto fields = data::split_tokens(rows[row]);
    const std::string hypotheses = testing::read_file(folder / fields.at(0));
    for (std::size_t column = 0; column < columns.size(); ++column) {
      request_ = columns[column];
      request_.references = {folder / fields.at(1)};
      EXPECT_NEAR(figure(hypotheses, request_.metrics[0].c_str()),
                  std::stod(std::string(fields.at(column + 2))), 0.001)
          << fields[0] << ", column " << column;
    }
  }
}

}  // namespace
}  // namespace baton::metrics
