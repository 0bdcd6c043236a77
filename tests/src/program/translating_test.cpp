// `baton translate`, tensorflow/nmt's form of it, and `baton score`.

#include <algorithm>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>

#include "src/decode/text.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::MatchesRegex;
using Json = nlohmann::json;

std::string repeated(const std::string& word, int count) {
  std::string line;
  for (int i = 0; i < count; ++i) line += word + " ";
  return line + "\n";
}

/// Shares a model that has learnt enough for its output to depend on its input.
class Translating : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    task = std::make_unique<ToyTask>(500, 30);
    succeed(task->train("model") + Arguments{"--num_units=24", "--encoder_type=bi",
                                             "--attention=scaled_luong", "--optimizer=adam",
                                             "--learning_rate=0.02", "--batch_size=16",
                                             "--num_train_steps=200", "--steps_per_stats=10"});
  }
  static void TearDownTestSuite() { task.reset(); }

  Arguments command(const Arguments& more = {}) const {
    return Arguments{"translate", "--model", model_, "--device=cpu", "--threads=1"} + more;
  }
  std::vector<std::string> translate(const std::string& input, const Arguments& more = {}) const {
    return split_lines(succeed(command(more), input).out);
  }
  Arguments file_command(const Arguments& more = {}) const {
    return Arguments{"--out_dir=" + model_, "--inference_input_file=" + task->path("test.vi"),
                     "--inference_output_file=" + output_, "--device=cpu", "--threads=1"} +
           more;
  }
  /// Makes the tests work on a copy of the model.
  void copy_model() {
    const std::string copy = scratch_ / "mô hình 2";
    fs::copy(model_, copy, fs::copy_options::recursive);
    model_ = copy;
  }

  static inline std::unique_ptr<ToyTask> task;
  TempDir scratch_;
  std::string model_ = task->path("model");
  std::string output_ = scratch_ / "new/output";
};

TEST_F(Translating, GivesALineForALine) {
  const Outcome outcome = succeed(command(), "một hai\n\n   \nba bốn năm\n");
  EXPECT_THAT(split_lines(outcome.out), ElementsAre(Not(""), "", "", Not("")));
  EXPECT_THAT(outcome.err, ::testing::ContainsRegex("Translated 4 lines .* [0-9]+ words/s"));
  EXPECT_EQ(succeed(command(), "").out, "");
  EXPECT_EQ(translate("một\rhai\u2028ba\r\nbốn").size(), 2);
}

TEST_F(Translating, ListsScoresThatScoringGivenPairsConfirms) {
  const Arguments search = {"--beam_width=4", "--num_translations_per_input=3",
                            "--length_penalty_weight=1"};
  const auto list =
      translate("một hai ba\nsáu bảy tám\n", search + Arguments{"--output_format=nbest"});
  ASSERT_EQ(list.size(), 6);
  EXPECT_THAT(list[3],
              MatchesRegex(R"(1 \|\|\| [a-z ]+ \|\|\| log_prob= -[0-9.]+ \|\|\| -[0-9.]+)"));

  const Json found =
      Json::parse(translate("sáu bảy tám\n", search + Arguments{"--output_format=json"}).at(0));
  EXPECT_EQ(found["source_tokens"], Json({"sáu", "bảy", "tám"}));
  std::string targets;
  for (const Json& one : found["translations"]) targets += one["text"].get<std::string>() + "\n";
  const Arguments scoring = {"--score_targets", scratch_.write("targets", targets)};
  const std::string sources = "sáu bảy tám\nsáu bảy tám\nsáu bảy tám\n";
  const auto numbers = translate(sources, scoring);
  const auto objects = translate(sources, scoring + search + Arguments{"--output_format=json"});
  for (std::size_t n = 0; n < 3; ++n) {
    const Json& one = found["translations"][n];
    EXPECT_THAT(list[3 + n], HasSubstr(one["text"].get<std::string>()));
    EXPECT_NEAR(std::stod(numbers.at(n)), one["log_prob"], 1e-3);
    EXPECT_NEAR(Json::parse(objects.at(n))["translations"][0]["score"], one["score"], 1e-3);
  }
  EXPECT_EQ(translate("\n\nba\n", scoring + Arguments{"--alignments=hard"}).size(), 3);
  expect_failure(run_baton(command(scoring), "ba\n"), 1, {"has 1 line", "targets has 3"});
  expect_failure(run_baton(command(scoring), sources + "ba\nba\n"), 1, {"has 5 lines", "has 3"});
}

TEST_F(Translating, AlignsEachWordWithTheSourceItAttendsTo) {
  const std::string input = "một hai ba bốn\n\n";
  const auto json = [&](const std::string& kind) {
    return Json::parse(translate(input, {"--output_format=json", "--alignments=" + kind})
                           .at(0))["translations"][0];
  };
  const Json soft = json("soft");
  ASSERT_EQ(soft["attention"].size(), soft["tokens"].size());
  std::vector<std::size_t> strongest;
  std::string line = soft["text"].get<std::string>() + " |||";
  for (const std::vector<double> weights : soft["attention"]) {
    ASSERT_EQ(weights.size(), 4);
    EXPECT_NEAR(weights[0] + weights[1] + weights[2] + weights[3], 1, 1e-4);
    strongest.push_back(std::ranges::max_element(weights) - weights.begin());
    line += " " + std::to_string(strongest.back()) + "-" + std::to_string(strongest.size() - 1);
  }
  EXPECT_GT(strongest.front(), strongest.back()) << "the task reverses its words";
  EXPECT_EQ(json("hard")["alignment"], Json(strongest));
  EXPECT_THAT(translate(input, {"--alignments=hard"}), ElementsAre(line, " ||| "));
  EXPECT_THAT(translate(input, {"--alignments=soft"})[0],
              MatchesRegex(R"(.* \|\|\|( ([0-9.]+,){3}[0-9.]+)+)"));
}

TEST_F(Translating, ReplacesUnknownWordsWithTheirSources) {
  // Neither vocabulary has the nine, so the model learns to write <unk> for <unk>.
  for (const std::string language : {"vi", "en"}) {
    const std::string words = task->read("vocab." + language);
    scratch_.write("vocab." + language, words.substr(0, words.rfind('\n', words.size() - 2)));
  }
  model_ = scratch_ / "model";
  const Arguments train = task->train("unused") +
                          Arguments{"--out_dir=" + model_, "--vocab_prefix", scratch_ / "vocab"};
  succeed(train + Arguments{"--num_units=24", "--encoder_type=bi", "--attention=scaled_luong",
                            "--optimizer=adam", "--learning_rate=0.02", "--batch_size=16",
                            "--num_train_steps=400", "--steps_per_stats=50"});
  const std::string input = "một Hà_Nội ba bốn\n";
  const Json plain =
      Json::parse(translate(input, {"--output_format=json", "--alignments=hard"}).at(0));
  ASSERT_EQ(plain["translations"][0]["text"], "four three <unk> one");
  const std::string source =
      plain["source_tokens"][plain["translations"][0]["alignment"][2].get<int>()];
  EXPECT_THAT(translate(input, {"--replace_unk"}), ElementsAre("four three " + source + " one"));
  EXPECT_THAT(translate("Huế\n", {"--replace_unk"}), ElementsAre("Huế"));
  const std::string typed = "Hue\u0302\u0301\nHòa\nHoà\n";
  EXPECT_EQ(succeed(command({"--replace_unk", "--fold_vietnamese_tones"}), typed).out, typed);
  EXPECT_EQ(succeed(command({"--replace_unk", "--moses_corpus"}), typed).out, typed);

  expect_failure(run_baton(command({"--ensemble", task->path("model")})), 1,
                 {"--ensemble", "other vocabularies"});
}

TEST_F(Translating, AnEnsembleTakesModelsOfOtherShapes) {
  const std::string other = scratch_ / "other";
  succeed(task->train("unused") + Arguments{"--out_dir=" + other});
  const Arguments scoring = {"--score_targets", scratch_.write("targets", "\n")};
  const auto chance = [&](const Arguments& more) {
    return std::exp(std::stod(translate("ba\n", scoring + more).at(0)));
  };
  EXPECT_NEAR(chance({"--ensemble", other}), (chance({}) + chance({"--model", other})) / 2, 1e-5);
  const std::string input = task->read("test.vi");
  EXPECT_EQ(translate(input, {"--ensemble", model_, "--ensemble", model_}), translate(input));
  EXPECT_NE(translate(input, {"--model", other, "--ensemble", model_}),
            translate(input, {"--model", other}));
  expect_failure(run_baton(command({"--model", other, "--replace_unk"})), 2,
                 {"--replace_unk", "--attention"});
  expect_failure(run_baton(command({"--ensemble=absent"})), 1, {"absent"});
}

TEST_F(Translating, TimesItselfOnRequest) {
  const std::string input = task->read("test.vi");
  const auto words = data::split_tokens(succeed(command(), input).out).size();
  const Json all = Json::parse(succeed(command({"--benchmark=throughput"}), input).out);
  EXPECT_EQ(all["words"], words);
  EXPECT_DOUBLE_EQ(all["words_per_second"], words / all["seconds"].get<double>());
  const Json each = Json::parse(succeed(command({"--benchmark=latency"}), input).out);
  EXPECT_EQ(each["words"], words);
  EXPECT_LE(each["median_ms"], each["p90_ms"]);
  expect_failure(run_baton(command({"--benchmark=latency"})), 1, {"no lines"});
}

TEST_F(Translating, ReadsTextAsPeopleSaveIt) {
  const std::vector<std::string> clean = translate("một hai\nsáu bảy\n");
  ASSERT_NE(clean[0], clean[1]);
  EXPECT_EQ(translate("\xEF\xBB\xBFmột  hai \r\nsáu bảy"), clean);
  EXPECT_EQ(translate("mo\u0323\u0302t hai\nsa\u0301u ba\u0309y\n"), clean);

  const Outcome outcome = run_baton(command(), "một hai\nkh\xF4ng\n");
  expect_failure(outcome, 1, {"standard input", "line 2"});
  EXPECT_EQ(outcome.out, clean[0] + "\n");
}

TEST_F(Translating, AnswersAPipeAtOnce) {
  const std::vector<std::string> expected = translate("một hai\nba\n");
  Process run(baton_command(command()), {.piped_input = true});
  run.write("một hai\nb");
  ASSERT_TRUE(eventually([&] { return run.out_so_far() == expected[0] + "\n"; }));
  run.write("a\n");
  ASSERT_TRUE(eventually([&] { return split_lines(run.out_so_far()) == expected; }));
  EXPECT_EQ(run.wait().status, 0);
}

TEST_F(Translating, DoesNotDependOnNeighbours) {
  std::vector<std::string> lines = split_lines(task->read("test.vi") + repeated("hai ba", 50));
  for (const char* search : {"--beam_width=1", "--beam_width=4"}) {
    const auto alone = translate(decode::join_lines(lines), {search, "--infer_batch_size=1"});
    EXPECT_EQ(translate(decode::join_lines(lines), {search}), alone);
    std::ranges::reverse(lines);
    auto reversed = translate(decode::join_lines(lines), {search});
    std::ranges::reverse(reversed);
    EXPECT_EQ(reversed, alone);
  }
}

TEST_F(Translating, SearchesABeamWhenGivenItsWidth) {
  const auto before = folder_state(model_);
  const Outcome outcome =
      succeed(command({"--beam_width=10", "--num_translations_per_input=5"}), "một hai ba\n\n");
  EXPECT_THAT(outcome.err, HasSubstr("beam search of width 10"));
  const std::vector<std::string> lines = split_lines(outcome.out);
  ASSERT_EQ(lines.size(), 10);
  EXPECT_EQ(std::set(lines.begin(), lines.begin() + 5).size(), 5);
  EXPECT_EQ(lines[0], translate("một hai ba\n", {"--beam_width=10"})[0]);
  EXPECT_THAT(succeed(file_command({"--override_loaded_hparams", "--beam_width=3"})).err,
              HasSubstr("beam search of width 3"));
  EXPECT_EQ(folder_state(model_), before);
}

TEST_F(Translating, SamplesByTheSeedAcrossChunks) {
  std::string input;
  for (int i = 0; i < 4200; ++i) input += "một hai\n";
  const Arguments flags = {"--infer_mode=sample", "--sampling_temperature=3", "--random_seed=1"};
  const std::vector<std::string> samples = translate(input, flags);
  ASSERT_EQ(samples.size(), 4200);
  EXPECT_EQ(translate(input, flags + Arguments{"--infer_batch_size=100"}), samples);
  EXPECT_NE(translate(input, flags + Arguments{"--random_seed=2"}), samples);
}

TEST_F(Translating, NeverCutsALineSilently) {
  const Outcome cut = succeed(command({"--src_max_len_infer=2"}), "ba\nmột hai ba bốn\n");
  EXPECT_THAT(cut.err, HasSubstr("line 2: 4 tokens are cut to --src_max_len_infer=2"));
  EXPECT_EQ(split_lines(cut.out), translate("ba\nmột hai\n"));
  expect_failure(run_baton(command(), "ba\n" + repeated("hai", decode::kMaxSentenceTokens + 1)), 1,
                 {"line 2", "4097 tokens", "--src_max_len_infer"});
  EXPECT_THAT(translate("một hai ba bốn\n", {"--tgt_max_len_infer=1"}),
              ElementsAre(::testing::MatchesRegex("[a-z]+")));
  EXPECT_THAT(succeed(command(), task->read("test.en")).err, HasSubstr("unknown to the model"));
}

TEST_F(Translating, ChoosesItsCheckpoint) {
  copy_model();
  const auto says = [&](const Arguments& flags) { return succeed(command(flags), "ba\n").err; };
  EXPECT_THAT(says({}), HasSubstr("best model by dev BLEU, " + model_ + "/best_bleu/"));
  EXPECT_THAT(says({"--ckpt", model_ + "/translate.ckpt-100"}), HasSubstr("ckpt-100.safetensors"));
  EXPECT_THAT(says({"--model", model_ + "/best_bleu"}), HasSubstr("latest checkpoint"));
  EXPECT_THAT(says({"--model", model_ + "/translate.ckpt-100"}), HasSubstr("ckpt-100.safetensors"));
  expect_failure(run_baton(command({"--ckpt", model_ + "/translate.ckpt-150"})), 1,
                 {"translate.ckpt-150", "steps there are 100, 200"});
  expect_failure(run_baton(command({"test.vi"})), 2, {"'test.vi'", "standard input"});
  const std::string latest = "latest checkpoint, " + model_ + "/translate.ckpt-200";
  EXPECT_THAT(succeed(file_command()).err, HasSubstr(latest));

  const std::string best = model_ + "/best_bleu/translate.ckpt-200.safetensors";
  fs::resize_file(best, 5000);
  EXPECT_THAT(says({}), ::testing::AllOf(HasSubstr(best + " is damaged"), HasSubstr(latest)));
  expect_failure(run_baton(command({"--ckpt", best})), 1, {best, "truncated"});
  expect_failure(run_baton(command({"--ckpt", model_ + "/absent"})), 1, {"absent", "No such file"});
  expect_failure(run_baton(command({"--model", model_ + "/absent"})), 1, {"no model folder"});
  scratch_.write("mô hình 2/target.vocab", task->read("vocab.vi"));
  expect_failure(run_baton(command()), 1, {"other vocabularies"});
}

TEST_F(Translating, DecodesAndScoresAFile) {
  const Outcome outcome = succeed(
      file_command({"--inference_ref_file=" + task->path("test.en"), "--metrics=bleu,accuracy"}));
  const std::vector<std::string> all = split_lines(read_file(output_));
  EXPECT_EQ(all, split_lines(task->read("model/output_test")));
  ASSERT_THAT(outcome.out, ::testing::MatchesRegex("bleu: [0-9.]+\naccuracy: [0-9.]+\n"));
  EXPECT_NEAR(std::stod(outcome.out.substr(6)), summary(model_, "test_bleu"), 0.005);

  succeed(file_command({"--inference_list=7,0"}));
  EXPECT_THAT(split_lines(read_file(output_)), ElementsAre(all[7], all[0]));

  expect_failure(run_baton(file_command({"--inference_list=30"})), 2, {"--inference_list", "30"});
  expect_failure(run_baton(file_command({"--inference_ref_file=" + task->path("train.en")})), 1,
                 {"30", "500"});
  expect_failure(run_baton(file_command({"--inference_input_file=" + output_})), 2, {"overwrite"});
  expect_failure(run_baton(file_command({"--num_units=32"})), 2, {"--num_units"});
  EXPECT_EQ(split_lines(read_file(output_)).size(), 2);
}

TEST(MovedModel, TranslatesReadOnlyAndJoinsItsSubwords) {
  const TempDir elsewhere;
  {
    // The vocabularies lack the special tokens, so the folder must keep the repaired ones.
    const ToyTask task;
    for (const std::string set : {"train", "dev", "test"}) {
      task.files().write(set + ".vi", "mười ba\n");
      task.files().write(set + ".en", "thir@@ teen\n");
    }
    task.files().write("vocab.vi", "mười\nba\nbốn\n");
    task.files().write("vocab.en", "thir@@\nfour@@\nteen\n");
    succeed(task.train("model") + Arguments{"--subword_option=bpe", "--metrics=accuracy",
                                            "--optimizer=adam", "--learning_rate=0.02",
                                            "--num_train_steps=60"});
    EXPECT_EQ(summary(task.path("model"), "dev_accuracy"), 100);
    fs::rename(task.path("model"), elsewhere / "model");
  }
  constexpr auto kWrite = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  for (const auto& entry : fs::recursive_directory_iterator(elsewhere.path())) {
    fs::permissions(entry, kWrite, fs::perm_options::remove);
  }
  // Permissions do not bind root, so see that nothing was written.
  const auto before = folder_state(elsewhere.path());
  EXPECT_EQ(succeed({"translate", "--model", elsewhere / "model", "--device=cpu"}, "mười ba\n").out,
            "thirteen\n");
  EXPECT_EQ(folder_state(elsewhere.path()), before);
}

TEST(Scoring, PassesItsFlagsOn) {
  const TempDir files;
  const std::string first = files.write("first", "a b c y d\n");
  const std::string second = files.write("second", "A B C X D\n");
  const auto bleu = [&](const Arguments& flags) {
    const Outcome outcome =
        succeed(Arguments{"score", "--ref", first, "--json"} + flags, "a b c x d");
    return number_in(store::Record::parse(outcome.out, "the output"), "bleu");
  };
  EXPECT_NEAR(bleu({}), 42.7287, 1e-4);
  EXPECT_EQ(bleu({"--smooth_method=none"}), 0);
  EXPECT_NEAR(bleu({"--ref", second, "--lowercase"}), 100, 1e-9);
  expect_failure(run_baton({"score", "--ref", first}, "a\n\nb\n"), 1, {"first", "3", "1"});
  expect_failure(run_baton({"score", "--ref", first, "--metrics=comet"}), 2,
                 {"--metrics", "comet"});
}

}  // namespace
}  // namespace baton::testing
