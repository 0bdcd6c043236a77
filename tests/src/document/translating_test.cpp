// `baton translate` on text as people bring it: paragraphs, spans, glossaries and bad lines.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "src/decode/text.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::MatchesRegex;
using ::testing::StartsWith;
using Json = nlohmann::json;

constexpr const char* kWordModel = BATON_SRC_TESTS_DIR "/store/version1/model";
constexpr const char* kSubwordModel = BATON_SRC_TESTS_DIR "/store/version1_subwords/model";

Arguments command(const std::string& model, const Arguments& more = {}) {
  return Arguments{"translate", "--model", model, "--device=cpu", "--threads=1"} + more;
}

std::vector<std::string> translate(const std::string& model, const std::string& input,
                                   const Arguments& more = {}) {
  return split_lines(succeed(command(model, more), input).out);
}

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// Trains a model of words until it knows these pairs by heart.
std::string memorise(const TempDir& files, const std::string& pairs, const Arguments& more) {
  std::array<std::set<std::string>, 2> words;
  for (const std::string& line : split_lines(pairs)) {
    const std::size_t tab = line.find('\t');
    for (const std::string_view word : data::split_tokens(line)) {
      words.at(word.data() > &line[tab] ? 1 : 0).emplace(word);
    }
  }
  files.write("vocab.vi", decode::join_lines(Arguments(words[0].begin(), words[0].end())));
  files.write("vocab.en", decode::join_lines(Arguments(words[1].begin(), words[1].end())));
  const std::string table = files.write("pairs.tsv", pairs);
  succeed(Arguments{"train",
                    "--src=vi",
                    "--tgt=en",
                    "--vocab_prefix",
                    files / "vocab",
                    "--train_prefix",
                    table,
                    "--dev_prefix",
                    table,
                    "--out_dir",
                    files / "model",
                    "--device=cpu",
                    "--threads=1",
                    "--num_layers=1",
                    "--num_units=32",
                    "--optimizer=adam",
                    "--learning_rate=0.02",
                    "--init_weight=0.3",
                    "--dropout=0",
                    "--num_buckets=1",
                    "--num_train_steps=150",
                    "--steps_per_stats=50",
                    "--random_seed=1"} +
          more);
  return files / "model";
}

TEST(Documents, AParagraphIsTranslatedSentenceBySentence) {
  const TempDir files;
  const std::string model = memorise(files,
                                     "Tôi khỏe .\tI am well .\n"
                                     "Bạn đi đâu ?\tWhere to ?\n"
                                     "Xem 23 nhé .\tSee 23 now .\n"
                                     "23 gửi 26 .\tTo 26 , from 23 .\n"
                                     "Chào 23 !\tHello everyone !\n"
                                     "Chào !\tHello !\n",
                                     {"--moses_corpus", "--attention=luong"});
  const std::string paragraph = "Tôi khỏe.  Bạn đi đâu? Tôi khỏe.\n";
  EXPECT_THAT(translate(model, paragraph + "\nBạn đi đâu?\n"),
              ElementsAre("I am well. Where to? I am well.", "", "Where to?"));
  EXPECT_THAT(translate(model, "Tôi khỏe Bạn đi đâu?\n"),
              ElementsAre(translate(model, "Tôi khỏe\n").at(0) + " Where to?"));
  const Json json = Json::parse(translate(model, paragraph, {"--output_format=json"}).at(0));
  EXPECT_EQ(json["source_tokens"].size(), 10);
  EXPECT_EQ(json["translations"][0]["tokens"].size(), 11);

  const std::string whole = translate(model, paragraph, {"--split_sentences=false"}).at(0);
  EXPECT_NE(whole, "I am well. Where to? I am well.");
  EXPECT_THAT(translate(model, paragraph, {"--alignments=hard"}),
              ElementsAre(StartsWith(whole + " |||")));
  EXPECT_THAT(translate(model, paragraph, {"--output_format=nbest"}),
              ElementsAre(StartsWith("0 ||| " + whole + " |||")));
  EXPECT_NE(translate(model, "Tôi khỏe . Bạn đi đâu ?\n", {"--tokenized"}).at(0),
            "I am well . Where to ?");

  // The model drops the stand-in of the third line, which is therefore translated without one.
  EXPECT_THAT(
      translate(model,
                "Xem https://example.org/ve?id=42 nhé. Tôi khỏe.\n{a} gửi b@example.org.\n"
                "Chào {name}!\n<p>Tôi khỏe. 🎉 <b>Bạn đi đâu?</b></p>\nwww.example.org.\n"),
      ElementsAre("See https://example.org/ve?id=42 now. I am well.", "To b@example.org, from {a}.",
                  MatchesRegex(R"(\{name\} Hello!|Hello \{name\}!|Hello! \{name\})"),
                  "<p>I am well. 🎉 <b>Where to?</b></p>", "www.example.org."));
  EXPECT_THAT(
      translate(model, "  - Tôi khỏe.\n***\n1. Tôi khỏe. 2. Bạn đi đâu?\n## <b>Chào!</b>\n"),
      ElementsAre("  - I am well.", "***", "1. I am well. 2. Where to?", "## <b>Hello!</b>"));
  EXPECT_THAT(translate(model, "***\n", {"--protect_spans=false"}), ElementsAre(Not("***")));
  EXPECT_THAT(translate(model, "Xem {x} nhé.\n", {"--protect_spans=false"}),
              ElementsAre(Not(HasSubstr("{x}"))));

  const Json aligned = Json::parse(
      translate(model, "🎉 Xem {x} nhé.\n", {"--output_format=json", "--alignments=hard"}).at(0));
  EXPECT_EQ(aligned["source_tokens"], Json({"🎉", "Xem", "{x}", "nhé", "."}));
  EXPECT_EQ(aligned["translations"][0]["tokens"], Json({"🎉", "See", "{x}", "now", "."}));
  EXPECT_EQ(aligned["translations"][0]["alignment"].size(), 5);
  EXPECT_EQ(aligned["translations"][0]["alignment"][0], 0);
}

TEST(Documents, SeveralThreadsWriteTheSameText) {
  std::string input;
  for (int i = 0; i < 700; ++i) {
    input += std::string(i % 3 == 0 ? "ba hai " : "một ") + std::to_string(i) +
             (i % 5 == 0 ? " {name} bốn\n" : " năm\n");
  }
  const Arguments flags{"translate", "--model", kSubwordModel, "--device=cpu", "--replace_unk"};
  const std::string one = succeed(flags + Arguments{"--threads=1"}, input).out;
  EXPECT_EQ(occurrences(one, "{name}"), 140);
  EXPECT_EQ(succeed(flags + Arguments{"--threads=3"}, input).out, one);
}

TEST(Documents, SpansSurviveAnyModelAndSearch) {
  const Arguments spans = {
      "https://example.org/ve?id=42", "a@example.vn", "{name}", "%1$s", "<a href=\"x\">", "</a>",
      "👨‍👩‍👧",           "<br>"};
  Arguments lines;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const auto span = [&](std::size_t n) { return spans[(i + n) % spans.size()]; };
    lines.push_back(span(0) + " ba " + span(1) + " hai (" + span(2) + "). Năm " + span(3));
    lines.push_back(span(0));
    lines.push_back("một " + span(0) + " " + span(0) + " bốn");
  }
  for (const char* model : {kWordModel, kSubwordModel}) {
    for (const Arguments& flags :
         {Arguments{}, Arguments{"--beam_width=3", "--num_translations_per_input=2"},
          Arguments{"--infer_mode=sample", "--sampling_temperature=2", "--tgt_max_len_infer=6"}}) {
      const auto output = translate(model, decode::join_lines(lines), flags);
      const std::size_t each = output.size() / lines.size();
      ASSERT_GE(each, 1);
      for (std::size_t i = 0; i < output.size(); ++i) {
        for (const std::string& span : spans) {
          EXPECT_EQ(occurrences(output[i], span), occurrences(lines[i / each], span)) << output[i];
        }
      }
    }
  }
}

TEST(Length, AShortSourceGetsItsWholePhraseOrAWarning) {
  const TempDir files;
  const std::string phrase = "a b c d e f g h i j k l m n";
  const std::string model =
      memorise(files, "Hi\tChào\nThanks\tCảm ơn bạn nhiều\nAlphabet\t" + phrase + "\n", {});
  const Outcome whole = succeed(command(model), "Thanks\nAlphabet\n");
  EXPECT_EQ(whole.out, "Cảm ơn bạn nhiều\n" + phrase + "\n");
  EXPECT_THAT(whole.err, Not(HasSubstr("warning")));
  EXPECT_EQ(read_file(model + "/output_dev"), "Chào\n" + whole.out);
  EXPECT_EQ(translate(model, "Thanks\nAlphabet\n", {"--beam_width=3"}), split_lines(whole.out));

  const Outcome cut =
      succeed(command(model, {"--retry_cut=false", "--output_format=json"}), "\nThanks\nThanks\n");
  EXPECT_THAT(cut.err, HasSubstr("line 2: a translation is cut"));
  EXPECT_THAT(cut.err, HasSubstr("the translations of 2 lines were cut"));
  const Json found = Json::parse(split_lines(cut.out).at(1))["translations"][0];
  EXPECT_EQ(found["text"], "Cảm ơn");
  EXPECT_EQ(found["cut"], true);
  const auto scored =
      translate(model, "Thanks\n", {"--score_targets", files.write("targets", "Cảm ơn\n")});
  EXPECT_NEAR(found["log_prob"], std::stod(scored.at(0)), 1e-4);
}

TEST(Length, AWeakModelAtAWideBeamStillWritesSomething) {
  const ToyTask task;
  succeed(task.train("model"));
  const auto empty_lines = [&](const Arguments& more) {
    return std::ranges::count(
        translate(task.path("model"), task.read("test.vi"), more + Arguments{"--beam_width=12"}),
        "");
  };
  EXPECT_GT(empty_lines({"--allow_empty"}), 0);
  EXPECT_EQ(empty_lines({}), 0);
}

TEST(Names, ThatAModelLosesAreTranslatedAgainWithStandIns) {
  const TempDir files;
  const std::string model = memorise(files,
                                     "tôi yêu Hà Nội\tI love Congress\n"
                                     "tôi yêu Huế\tI adore Huế\n"
                                     "tôi yêu Boston\tI love Boston\n"
                                     "TÔI YÊU BOSTON\tI LOVE BOSTON\n"
                                     "chị Mary đến Boston\tto Boston she , Mary , came\n"
                                     "anh John đến\the , John , came\n",
                                     {"--attention=luong"});
  const std::string text =
      "tôi yêu Hà Nội\ntôi yêu Huế\nTÔI YÊU ĐÀ NẴNG\nchị Lan đến Cần Thơ\nanh Tuấn đến\nHà Nội\n";
  const Arguments repairing{"--repair_names=true"};
  EXPECT_THAT(translate(model, text, repairing),
              ElementsAre("I love Hanoi", "I adore Huế", "I LOVE DA NANG",
                          "to Can Tho she , Lan , came", "he , Tuan , came", "Hanoi"));
  EXPECT_THAT(translate(model, "tôi yêu Hà Nội\n"), ElementsAre("I love Congress"));
  const Arguments glossary{"--glossary", files.write("terms.tsv", "Hà Nội\tthe capital\n")};
  EXPECT_THAT(translate(model, "tôi yêu Hà Nội\n", repairing + glossary),
              ElementsAre(::testing::AllOf(HasSubstr("the capital"), Not(HasSubstr("Hanoi")))));

  // These know no name to stand in.
  for (const char* other : {kWordModel, kSubwordModel}) {
    for (const char* search : {"--beam_width=0", "--num_translations_per_input=3"}) {
      const auto lines = translate(other, "ba <b>Hà Nội</b> hai\n",
                                   repairing + Arguments{"--beam_width=3", search});
      EXPECT_THAT(lines, ::testing::Each(MatchesRegex(".*<b>.*Hanoi.*</b>.*")));
      EXPECT_FALSE(lines.empty());
    }
  }
}

TEST(Control, EveryTermOfAGlossaryAppears) {
  const TempDir files;
  const Arguments glossary = {
      "--glossary",
      files.write("terms.tsv", "ba\ttwo five\nHuế\tHue City\nc++\tC++ “17”\nbốn\tfour\n")};
  for (const char* model : {kWordModel, kSubwordModel}) {
    const auto output =
        translate(model, "BA\nHuế\nhai\nba <b>Huế</b> C++ bốn {x}\nbốn\n", glossary);
    ASSERT_EQ(output.size(), 5);
    EXPECT_THAT(output[0], HasSubstr("two five"));
    EXPECT_THAT(output[1], HasSubstr("Hue City"));
    EXPECT_EQ(output[2], "two");
    for (const char* part : {"two five", "Hue City", "C++ “17”", "four", "<b>", "</b>", "{x}"}) {
      EXPECT_THAT(output[3], HasSubstr(part));
    }
    EXPECT_EQ(output[4], "four");
  }
  expect_failure(
      run_baton(command(kWordModel, {"--glossary", files.write("bad.tsv", "ba\tone\nba\ttwo\n")})),
      1, {"bad.tsv", "entry 2"});
  expect_failure(run_baton(command(kWordModel, glossary + Arguments{"--infer_mode=sample",
                                                                    "--sampling_temperature=1"})),
                 2, {"--glossary", "sampling"});
}

TEST(Control, FlagsSteerTheSearch) {
  const TempDir files;
  const Arguments prefixes = {"--prefixes",
                              files.write("starts", "two\n\n“Hue\u0302\u0301” </s>\n")};
  for (const char* model : {kWordModel, kSubwordModel}) {
    EXPECT_THAT(translate(model, "ba\nba\nba\n", prefixes),
                ElementsAre(StartsWith("two"), "three", StartsWith("“Hue\u0302\u0301” </s>")));
  }
  EXPECT_THAT(translate(kSubwordModel, "<b>ba</b>\n", {"--prefixes", files.write("part", "t\n")}),
              ElementsAre(MatchesRegex("t[a-z]* ?<b>.*</b>")));
  expect_failure(run_baton(command(kWordModel, prefixes), "ba\n"), 1, {"has 1 line", "starts"});

  const std::string line =
      translate(kWordModel, "ba\n", {"--min_length=4", "--no_repeat_ngram_size=1"}).at(0);
  const auto words = data::split_tokens(line);
  EXPECT_GE(words.size(), 4);
  EXPECT_EQ(std::set(words.begin(), words.end()).size(), words.size());

  const Arguments hot = {"--infer_mode=sample", "--sampling_temperature=50",
                         "--num_translations_per_input=10"};
  EXPECT_NE(translate(kWordModel, "ba\n", hot), Arguments(10, "three"));
  for (const char* flag : {"--top_k=1", "--top_p=0.01"}) {
    EXPECT_EQ(translate(kWordModel, "ba\n", hot + Arguments{flag}), Arguments(10, "three"));
    expect_failure(run_baton(command(kWordModel, {flag})), 2, {"--infer_mode=sample"});
  }
}

TEST(Files, AreNamedByFlagsAndNeverOverwritten) {
  const TempDir files;
  const std::string input = files.write("in", "ba\nhai\n");
  const std::string output = files / "new/out";
  const Outcome outcome =
      succeed(command(kWordModel, {"--input", input, "--output", output, "--quiet"}));
  EXPECT_EQ(outcome.out + outcome.err, "");
  EXPECT_EQ(read_file(output), "three\ntwo\n");
  expect_failure(run_baton(command(kWordModel, {"--input", input, "--output", input})), 2,
                 {"overwrite"});
  expect_failure(run_baton(command(kWordModel, {"--input", files / "absent", "--output", output})),
                 1, {"absent"});
  EXPECT_EQ(read_file(input) + read_file(output), "ba\nhai\nthree\ntwo\n");
}

TEST(Files, ABadLineIsLeftEmptyOnRequest) {
  const TempDir files;
  std::string input = "ba\nkh\xF4ng\nhai\n";
  for (int i = 0; i <= decode::kMaxSentenceTokens; ++i) input += "ba ";
  input += "\nba\n";
  expect_failure(run_baton(command(kWordModel), input), 1, {"line 2", "--skip_bad_lines"});
  const Arguments skipping = {"--skip_bad_lines", "--quiet"};
  const Outcome outcome = succeed(command(kWordModel, skipping), input);
  EXPECT_EQ(outcome.out, "three\n\ntwo\n\nthree\n");
  for (const char* part : {"line 2", "line 4", "2 lines were left empty"}) {
    EXPECT_THAT(outcome.err, HasSubstr(part));
  }
  const Arguments prefixes = {"--prefixes", files.write("starts", "\none\n\n\nfive\n")};
  EXPECT_THAT(translate(kWordModel, input, skipping + prefixes),
              ElementsAre("three", "", "two", "", StartsWith("five")));
}

}  // namespace
}  // namespace baton::testing
