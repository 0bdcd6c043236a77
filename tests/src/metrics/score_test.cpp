// Expected figures are sacreBLEU 2.6.0's.

#include "src/metrics/score.h"

#include <nlohmann/json.hpp>

#include "data/text/moses.h"
#include "data/text/text.h"
#include "src/metrics/training_metrics.h"
#include "tests/data/expect_error.h"
#include "tests/support/files.h"

namespace baton::metrics {
namespace {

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

TEST_F(ScoreTest, RefusesWrongSettingsBeforeReading) {
  const auto expect_refused = [this](ScoreRequest request, const std::string& part) {
    request_ = std::move(request);
    expect_error<std::invalid_argument>([&] { text("a\n"); }, {part});
  };
  const std::vector<std::filesystem::path> absent = {dir_ / "absent"};
  expect_refused({}, "--ref");
  expect_refused({.references = absent, .metrics = {}}, "--metrics");
  expect_refused({.references = absent, .metrics = {"ter"}}, "bleu, chrf or chrf++, not 'ter'");
  expect_refused({.references = absent, .tokenize = "zh"}, "--tokenize");
  expect_refused({.references = absent, .smooth_method = "x"}, "--smooth_method");
  expect_refused({.references = absent, .smooth_value = 1}, "floor or add-k");
  expect_refused({.references = absent, .smooth_method = "floor", .smooth_value = -1}, "negative");
  expect_refused({.references = absent, .chrf_word_order = 7}, "--chrf_word_order");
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
  expect_error([&] { text(sentences_with_errors(11)); }, {"has 40 lines", "baseline has 1"});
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
