// `baton train` on one device: what it writes, what it refuses, and that it learns.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdlib>

#include "layers/backend/devices.h"
#include "tests/src/program/runs.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;

class Training : public ::testing::Test {
 protected:
  Arguments train(const Arguments& more = {}) const { return task_.train("model") + more; }

  /// Must fail alike on a new folder, which it must not create, and on a trained one.
  void expect_refusal(const Arguments& flags, int status, const std::vector<std::string>& parts) {
    SCOPED_TRACE(flags.front());
    expect_failure(run_baton(task_.train("new") + flags), status, parts);
    EXPECT_FALSE(fs::exists(task_.path("new")));
    const auto before = folder_state(model_);
    EXPECT_NE(run_baton(train({"--num_train_steps=30"}) + flags).status, 0);
    EXPECT_EQ(folder_state(model_), before);
  }

  ToyTask task_;
  std::string model_ = task_.path("model");
};

void expect_mastery(const Arguments& device) {
  const ToyTask task(3000, 100);
  const std::string model = task.path("model");
  succeed(task.train("model") + Arguments{"--num_units=32", "--encoder_type=bi",
                                          "--attention=scaled_luong", "--optimizer=adam",
                                          "--learning_rate=0.01", "--decay_scheme=luong234",
                                          "--dropout=0.1", "--batch_size=32",
                                          "--num_train_steps=900", "--steps_per_stats=100"});
  EXPECT_LT(summary(model, "dev_ppl"), 1.1);
  EXPECT_GT(summary(model, "test_bleu"), 95);

  const Arguments translate = Arguments{"translate", "--model", model} + device;
  const std::string output = succeed(translate, task.read("test.vi")).out;
  EXPECT_EQ(output, task.read("model/output_test"));
  const std::string scores =
      succeed({"score", "--ref", task.path("test.en"), "--tokenize=none", "--json"}, output).out;
  EXPECT_NEAR(number_in(store::Record::parse(scores, "scores"), "bleu"),
              summary(model, "test_bleu"), 1e-6);
  EXPECT_EQ(succeed(translate + Arguments{"--beam_width=4"}, "một hai ba bốn\n").out,
            "four three two one\n");
}

TEST(Learning, MastersAToyTask) {
  expect_mastery({"--device=cpu", "--threads=1"});
}

TEST(Learning, cuda_MastersAToyTaskInHalfPrecision) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << "no GPU: " << gpus.why_none;
  expect_mastery({"--device=cuda"});
  expect_mastery({"--device=cuda", "--precision=fp16"});
}

TEST_F(Training, ReportsAndSavesOnSchedule) {
  // Without a command, as tensorflow/nmt is run.
  Arguments flags =
      train({"--num_train_steps=23", "--steps_per_stats=5", "--steps_per_checkpoint=4",
             "--steps_per_external_eval=10", "--num_keep_ckpts=3", "--warmup_steps=8",
             "--metrics=bleu,rouge,word_accuracy"});
  flags.erase(flags.begin());
  const Outcome outcome = succeed(flags);
  EXPECT_THAT(outcome.err, ContainsRegex("  step 10 lr 1 step-time [0-9.]+s wps [0-9.]+K "
                                         "ppl [0-9.]+ gN [0-9.]+ bleu [0-9.]+, "));
  EXPECT_THAT(outcome.err, HasSubstr("Global batch: 7 sentences"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("\033")));
  EXPECT_THAT(outcome.out, HasSubstr("step 23: dev ppl"));

  EXPECT_THAT(logged(model_, "step"), ElementsAre(5, 10, 15, 20, 23));
  EXPECT_DOUBLE_EQ(logged(model_, "lr")[0], 0.1);
  for (const char* key : {"loss", "ppl", "grad_norm", "wps"}) EXPECT_GT(logged(model_, key)[4], 0);
  EXPECT_THAT(logged(model_, "step", "evaluations.jsonl"), ElementsAre(4, 8, 10, 12, 16, 20, 23));
  EXPECT_THAT(saved_steps(model_), ElementsAre(16, 20, 23));

  EXPECT_EQ(summary(model_, "step"), 23);
  EXPECT_GE(summary(model_, "best_dev_bleu"), summary(model_, "dev_bleu"));
  for (const std::string metric : {"bleu", "rouge", "word_accuracy"}) {
    EXPECT_GE(summary(model_, "test_" + metric), 0);
    EXPECT_THAT(saved_steps(model_ + "/best_" + metric),
                ElementsAre(summary(model_, "best_dev_" + metric + "_step")));
  }
  EXPECT_EQ(split_lines(task_.read("model/output_dev")).size(), 8);
  EXPECT_THAT(task_.read("model/plan.json"), HasSubstr("\"single\""));
  std::string log;
  for (const auto& entry : fs::directory_iterator(model_)) {
    if (entry.path().filename().string().starts_with("log_")) log = read_file(entry);
  }
  EXPECT_EQ(log, outcome.err);
}

TEST_F(Training, LogsLossForASentenceAndPerplexityForAWord) {
  // Zero weights give each of the 13 words the same probability.
  task_.files().write("train.vi", "một\nhai ba\n");
  task_.files().write("train.en", "one\nthree two\n");
  succeed(train({"--init_weight=0", "--num_train_steps=1"}));
  EXPECT_NEAR(logged(model_, "loss")[0], 2.5 * std::log(13), 1e-4);
  EXPECT_NEAR(logged(model_, "ppl")[0], 13, 1e-3);
  EXPECT_NEAR(summary(model_, "dev_ppl"), 13, 1e-3);
}

TEST_F(Training, RefusesBadInputBeforeTouchingTheFolder) {
  succeed(train());
  const TempDir& files = task_.files();
  files.write("short.vi", "một\nhai\nba\n");
  files.write("short.en", "one\ntwo\n\nthree\n");
  files.write("twice.vi", "<unk>\n<s>\n</s>\nmột\nhai\nmột\n");
  files.write("twice.en", task_.read("vocab.en"));
  files.write("latin.vi", "hai\nkh\xF4ng\n");
  files.write("latin.en", "two\nzero\n");

  expect_refusal({"--train_prefix=" + task_.path("absent")}, 1, {"absent.vi"});
  expect_refusal({"--test_prefix=" + task_.path("absent")}, 1, {"absent.vi"});
  expect_refusal({"--hparams_path=" + task_.path("absent.json")}, 1, {"absent.json"});
  expect_refusal({"--train_prefix=" + task_.path("short")}, 1, {"short.vi", "short.en", "3", "4"});
  expect_refusal({"--dev_prefix=" + task_.path("short"), "--ranks=2"}, 1, {"short.vi", "short.en"});
  expect_refusal({"--vocab_prefix=" + task_.path("twice")}, 1, {"twice.vi", "một", "4", "6"});
  expect_refusal({"--train_prefix=" + task_.path("latin")}, 1, {"latin.vi", "line 2"});
  expect_refusal({"--num_unit=8"}, 2, {"--num_unit", "--num_units"});
  expect_refusal({"--encoder_type=bi", "--num_layers=3"}, 2, {"--encoder_type"});
  expect_refusal({"--metrics=meteor"}, 2, {"--metrics", "meteor"});
  expect_refusal({"--dev_prefix="}, 2, {"--dev_prefix"});
  expect_refusal({"--precision=fp16"}, 2, {"--precision"});
  expect_refusal({"--infer_mode=sample"}, 2, {"--sampling_temperature"});
  expect_refusal({"--plan=" + files.write("plan.json", "{}").string()}, 2, {"plan.json"});
}

TEST_F(Training, RefusesToMixModels) {
  succeed(train());
  const auto before = folder_state(model_);
  expect_failure(run_baton(train({"--num_units=24"})), 2, {"--num_units", "baton.json"});
  task_.files().write("vocab.en", task_.read("vocab.en") + "ten\n");
  expect_failure(run_baton(train()), 1, {"other vocabularies"});
  EXPECT_EQ(folder_state(model_), before);

  task_.files().write("tf/hparams", "{}");
  task_.files().write("tf/checkpoint", "");
  expect_failure(run_baton(task_.train("tf")), 1, {"tensorflow/nmt model"});
  expect_failure(run_baton(task_.train("vocab.en")), 2, {"--out_dir", "not a folder"});
}

TEST_F(Training, FindsTheWorstBatchBeforeTheFirstStep) {
  const Arguments limited = {"--memory_limit_mb=4", "--src_max_len=0", "--tgt_max_len=0"};
  succeed(task_.train("fits") + limited);
  std::string line;
  for (int i = 0; i < 3000; ++i) line += "hai ";
  task_.files().write("train.vi", task_.read("train.vi") + line + "\n");
  task_.files().write("train.en", task_.read("train.en") + "two\n");
  expect_failure(run_baton(train(limited)), 1, {"3000", "--batch_size", "--src_max_len"});
  EXPECT_FALSE(fs::exists(model_));
}

TEST_F(Training, EvaluatesElsewhereIfTheDeviceIsFull) {
  std::string line;
  for (int i = 0; i < 3000; ++i) line += "hai ";
  task_.files().write("dev.vi", task_.read("dev.vi") + line + "\n");
  task_.files().write("dev.en", task_.read("dev.en") + "two\n");
  // A larger batch would be halved until it fits, and products of other shapes round differently.
  const Arguments flags = {"--attention=luong", "--beam_width=50", "--tgt_max_len_infer=9",
                           "--infer_batch_size=1"};
  EXPECT_THAT(succeed(train(flags) + Arguments{"--memory_limit_mb=1"}).err,
              HasSubstr("evaluation does not fit"));
  succeed(task_.train("roomy") + flags);
  EXPECT_EQ(summary(model_, "dev_ppl"), summary(task_.path("roomy"), "dev_ppl"));
  EXPECT_EQ(task_.read("model/output_dev"), task_.read("roomy/output_dev"));
}

TEST_F(Training, KeepsEmptyDevLinesInPlace) {
  task_.files().write("dev.vi", "một hai\n\n   \nba\n");
  task_.files().write("dev.en", "two one\nzero\n\nthree\n");
  succeed(train({"--attention=bahdanau"}));
  EXPECT_THAT(split_lines(task_.read("model/output_dev")),
              ElementsAre(::testing::_, "", "", ::testing::_));
  EXPECT_LT(summary(model_, "dev_ppl"), 1000);
}

TEST_F(Training, TakesOneSentenceOfOneWord) {
  task_.files().write("train.vi", "một");
  task_.files().write("train.en", "one");
  succeed(train({"--preset=gnmt", "--learning_rate=0.5"}));
  EXPECT_LT(logged(model_, "loss").back(), logged(model_, "loss").front() / 2);
}

TEST_F(Training, WarnsOfSwappedLanguages) {
  EXPECT_THAT(succeed(task_.train("right")).err, Not(HasSubstr("warning")));
  const std::string vietnamese = task_.read("train.vi");
  task_.files().write("train.vi", task_.read("train.en"));
  task_.files().write("train.en", vietnamese);
  EXPECT_THAT(succeed(train()).err, ContainsRegex("100% of .*train.vi is unknown.*swapped"));
}

TEST_F(Training, DrawsASeedAndSavesIt) {
  Arguments flags = task_.train("model");
  std::erase(flags, "--random_seed=3");
  succeed(flags);
  succeed(flags + Arguments{"--out_dir=" + task_.path("other")});
  EXPECT_NE(logged(model_, "loss"), logged(task_.path("other"), "loss"));

  succeed({"train", "--hparams_path=" + model_ + "/baton.json", "--out_dir=" + task_.path("again"),
           "--device=cpu", "--threads=1"});
  expect_same_run(model_, task_.path("again"), 0);
}

TEST_F(Training, TakesATildeForTheHomeFolder) {
  const auto run = [&] {
    return Process(Arguments{"env", "--chdir", task_.path("work"), "HOME=" + task_.path("")} +
                   baton_command(train({"--out_dir=~/model"})))
        .wait();
  };
  fs::create_directory(task_.path("work"));
  EXPECT_EQ(run().status, 0);
  EXPECT_THAT(saved_steps(model_), ElementsAre(10, 20));
  EXPECT_TRUE(fs::is_empty(task_.path("work")));

  fs::create_directory(task_.path("work/~"));
  EXPECT_EQ(run().status, 0);
  EXPECT_THAT(saved_steps(task_.path("work/~/model")), ElementsAre(10, 20));
}

TEST_F(Training, FreezesPretrainedEmbeddings) {
  std::string vectors;
  for (const std::string& word : split_lines(task_.read("vocab.vi"))) vectors += word + " 0.5 -2\n";
  task_.files().write("glove.vi", vectors);
  const Arguments flags = {"--embed_prefix=" + task_.path("glove"), "--num_units=2"};
  expect_failure(run_baton(train(flags) + Arguments{"--num_units=4"}), 2,
                 {"glove.vi", "--num_units"});
  expect_failure(run_baton(train({"--embed_prefix=" + task_.path("no")})), 1, {"no.vi", "no.en"});

  succeed(train(flags) + Arguments{"--num_train_steps=10"});
  fs::remove(task_.path("glove.vi"));
  succeed(train(flags));
  const std::vector<float> table = latest_checkpoint(model_).state.weights.front().values;
  ASSERT_EQ(table.size(), 26);
  for (std::size_t i = 0; i < 6; ++i) EXPECT_TRUE(table[i] != 0 && std::abs(table[i]) <= 0.1) << i;
  for (std::size_t i = 6; i < table.size(); ++i) EXPECT_EQ(table[i], i % 2 == 0 ? 0.5 : -2) << i;
}

TEST_F(Training, AveragesTheKeptCheckpoints) {
  succeed(train({"--avg_ckpts", "--steps_per_checkpoint=5", "--num_keep_ckpts=3"}));
  const std::vector<float> mean =
      latest_checkpoint(model_ + "/avg_checkpoints").state.weights.back().values;
  std::vector<float> expected(mean.size());
  for (const char* step : {"10", "15", "20"}) {
    const auto one = latest_checkpoint(model_ + "/translate.ckpt-" + step).state.weights.back();
    for (std::size_t i = 0; i < mean.size(); ++i) expected[i] += one.values[i] / 3;
  }
  EXPECT_THAT(mean, ::testing::Pointwise(::testing::FloatNear(1e-6), expected));
  EXPECT_NE(summary(model_, "avg_dev_ppl"), summary(model_, "dev_ppl"));
  EXPECT_EQ(succeed({"translate", "--model", model_ + "/avg_best_bleu", "--device=cpu"},
                    task_.read("test.vi"))
                .out,
            task_.read("model/output_avg_test"));
}

TEST_F(Training, GoesOnWithTheDevicesThatThereAre) {
  const Arguments no_gpus = {"env", "CUDA_VISIBLE_DEVICES="};
  const auto run = [&](const Arguments& flags) {
    return Process(no_gpus + baton_command(train(flags))).wait();
  };
  expect_failure(run({"--device=cuda"}), 1, {"--device=cuda"});
  const Outcome outcome = run({"--device=auto", "--num_gpus=2"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("running on the CPU"));
}

/// What a run shows on a terminal.
std::string on_terminal(const Arguments& command) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  if (terminal < 0 || unlockpt(terminal) != 0) throw std::runtime_error("no pseudo-terminal");
  Process run(command, {.err_path = ptsname(terminal)});
  std::string shown;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(terminal, buffer.data(), buffer.size())) > 0;) {
    shown.append(buffer.data(), count);
  }
  close(terminal);
  EXPECT_EQ(run.wait().status, 0) << shown;
  return shown;
}

TEST_F(Training, ShowsABarOnATerminal) {
  const auto command = [&](const std::string& variable, const std::string& folder) {
    return Arguments{"env", "TERM=xterm", variable} +
           baton_command(task_.train(folder) + Arguments{"--max_train=1"});
  };
  const std::string coloured = on_terminal(command("NO_COLOR=", "a"));
  EXPECT_THAT(coloured, ContainsRegex("\\[#+\\.+\\] step 1 of 20, .* left"));
  EXPECT_THAT(coloured, HasSubstr("\033[1;36mnotice"));
  const std::string plain = on_terminal(command("NO_COLOR=1", "b"));
  EXPECT_THAT(plain, HasSubstr("step 1 of 20"));
  EXPECT_THAT(plain, Not(HasSubstr("\033[1;")));
}

TEST(Program, ExplainsItself) {
  EXPECT_THAT(succeed({"--version"}).out, ContainsRegex("^baton [0-9]+\\.[0-9]+\\.[0-9]+\n$"));
  for (const char* command : {"train", "translate", "score", "bench"}) {
    EXPECT_THAT(succeed({"--help"}).out, HasSubstr(command));
    EXPECT_THAT(succeed({command, "--help"}).out, HasSubstr("Examples:"));
  }
  EXPECT_THAT(succeed({"help", "train"}).out, HasSubstr("--num_units=N  (default: 32)"));
  EXPECT_EQ(succeed({"help", "--help"}).out, succeed({"--help"}).out);
  expect_failure(run_baton({}), 2, {"Usage"});
  expect_failure(run_baton({"trian"}), 2, {"trian", "did you mean train?"});
  expect_failure(run_baton({"train"}), 2, {"--out_dir"});
  expect_failure(run_baton({"translate"}), 2, {"--model"});
  expect_failure(run_baton({"score"}), 2, {"--ref"});
}

TEST(Bench, TimesWholeUpdates) {
  const Arguments flags = {
      "bench",        "--preset=iwslt15", "--num_units=8",  "--tgt_vocab_size=50",
      "--device=cpu", "--threads=1",      "--batch_size=6", "--json"};
  const auto one = store::Record::parse(succeed(flags).out, "the output");
  EXPECT_NEAR(number_in(one, "wps") * number_in(one, "step_ms") / 1000, 6 * (24 + 22), 1e-6);
  // Random words cannot be learnt, so each of the 22 positions costs about what a guess does.
  EXPECT_NEAR(number_in(one, "loss") / 22, std::log(50), 0.1);
  EXPECT_GT(number_in(one, "peak_memory_bytes"), 7709 * 8 * 4);
  EXPECT_EQ(number_in(one, "exchanged_bytes_per_step"), 0);

  const auto two = store::Record::parse(
      succeed(flags + Arguments{"--ranks=2", "--strategy=data"}).out, "the output");
  EXPECT_NEAR(number_in(two, "loss"), number_in(one, "loss"), 1e-2);
  EXPECT_GT(number_in(two, "exchanged_bytes_per_step"), 0);
  EXPECT_THAT(two.line(), HasSubstr(R"("strategy":"data")"));
}

}  // namespace
}  // namespace baton::testing
