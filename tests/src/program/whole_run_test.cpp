// A run as a whole: fine-tuning, starts that fail or collide, times over several starts, sample
// translations, and training inside another program.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <stdexcept>
#include <thread>

#include "src/cli/flags.h"
#include "src/train/in_process.h"
#include "tests/src/program/restarts.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class WholeRun : public Restarts {
 protected:
  /// Only what fine-tuning cannot inherit.
  Arguments tune(const std::string& folder, const Arguments& more) const {
    return Arguments{"train",
                     "--init_from=" + model_,
                     "--out_dir=" + task_.path(folder),
                     "--train_prefix=" + task_.path("train"),
                     "--dev_prefix=" + task_.path("train"),
                     "--device=cpu",
                     "--threads=1"} +
           more;
  }

  /// A model with a BLEU of 100.
  void learn_one_pair() const {
    task_.files().write("train.vi", "một hai ba bốn năm\n");
    task_.files().write("train.en", "five four three two one\n");
    succeed(train({"--dev_prefix=" + task_.path("train"), "--optimizer=adamw", "--beam_width=5",
                   "--learning_rate=0.03", "--tgt_max_len_infer=9", "--src_max_len=30",
                   steps_flag(60), "--steps_per_stats=30"}));
  }

  store::Record saved(const std::string& folder) const {
    return store::ModelFolder(task_.path(folder)).read_settings();
  }

  std::string page() const {
    succeed({"report", "--model", model_});
    return task_.read("model/report.html");
  }
};

TEST_F(WholeRun, FineTuningInheritsSettingsAtATenthOfTheRate) {
  succeed(
      train({"--optimizer=adamw", "--learning_rate=0.02", "--beam_width=5", "--src_max_len=30",
             "--tgt_max_len_infer=9", "--warmup_steps=400", "--batch_tokens=50", steps_flag(2)}));
  succeed(tune("tuned", {"--dropout=0.4", steps_flag(20)}));
  const store::Record tuned = saved("tuned");
  EXPECT_EQ(tuned.text("optimizer"), "adamw");
  EXPECT_EQ(tuned.text("src"), "vi");
  EXPECT_EQ(tuned.number("learning_rate"), 0.002);
  EXPECT_EQ(tuned.count("beam_width"), 5);
  EXPECT_EQ(tuned.count("src_max_len"), 30);
  EXPECT_EQ(tuned.count("tgt_max_len_infer"), 9);
  EXPECT_EQ(tuned.count("warmup_steps"), 2);
  EXPECT_EQ(tuned.count("batch_tokens"), 50);
  EXPECT_EQ(tuned.number("dropout"), 0.4);
  EXPECT_EQ(tuned.text("test_prefix"), "");

  const auto rate = [&](const Arguments& flags) {
    fs::remove_all(task_.path("other"));
    succeed(tune("other", flags + Arguments{steps_flag(1), "--beam_width=1"}));
    return saved("other").number("learning_rate");
  };
  EXPECT_EQ(rate({"--learning_rate=0.005", "--batch_size=3"}), 0.005);
  EXPECT_EQ(saved("other").count("batch_tokens"), 0);
  EXPECT_EQ(rate({"--optimizer=sgd"}), 0.1);
  EXPECT_EQ(rate({"--init_from=" + task_.path("tuned")}), 0.002);
  EXPECT_EQ(rate({"--init_weights_only"}), 1);
  EXPECT_EQ(saved("other").count("tgt_max_len_infer"), 0);
  EXPECT_THAT(logged(task_.path("other"), "step", "evaluations.jsonl"), ElementsAre(1));

  const Outcome wider = run_baton(tune("wide", {"--num_units=32"}));
  expect_failure(wider, 2, {"--num_units", "--init_from keeps"});
  EXPECT_THAT(wider.err, Not(HasSubstr("--out_dir")));
}

TEST_F(WholeRun, FineTuningKeepsStep0UntilItIsBeaten) {
  learn_one_pair();
  ASSERT_NEAR(summary(model_, "best_dev_bleu"), 100, 1e-9);
  task_.files().write("wrong.vi", "một hai ba bốn năm\n");
  task_.files().write("wrong.en", "nine nine\n");
  const Arguments harm = {"--train_prefix=" + task_.path("wrong"), "--learning_rate=0.1",
                          "--avg_ckpts"};
  const std::string tuned = task_.path("tuned");
  succeed(tune("tuned", harm + Arguments{steps_flag(10), "--ranks=2", "--strategy=pipeline"}));
  EXPECT_THAT(succeed(tune("tuned", harm + Arguments{steps_flag(20)})).err,
              HasSubstr("has not improved dev BLEU"));
  EXPECT_THAT(logged(tuned, "step", "evaluations.jsonl"), ElementsAre(0, 10, 20));
  EXPECT_LT(summary(tuned, "dev_bleu"), 50);
  EXPECT_THAT(saved_steps(tuned + "/best_bleu"), ElementsAre(0));
  EXPECT_EQ(succeed({"translate", "--device=cpu", "--threads=1", "--model", tuned},
                    "một hai ba bốn năm\n")
                .out,
            "five four three two one\n");

  // A tie does not beat it, and it is the first check of early stopping.
  succeed(tune("same", {"--learning_rate=0", "--early_stopping=1", "--steps_per_checkpoint=2"}));
  EXPECT_EQ(summary(task_.path("same"), "step"), 2);
  EXPECT_THAT(saved_steps(task_.path("same/best_bleu")), ElementsAre(0));
  EXPECT_THAT(saved_steps(task_.path("same/best_ppl")), ElementsAre(0));

  // A start that diverges has left only step 0, which is no reason to refuse the next.
  const Arguments again = tune("again", {"--optimizer=sgd", steps_flag(1)});
  expect_failure(run_baton(again + Arguments{"--learning_rate=1e9"}), 1, {"diverged"});
  succeed(again);
  EXPECT_THAT(logged(task_.path("again"), "step", "evaluations.jsonl"), ElementsAre(0, 1));
}

TEST_F(WholeRun, AFullDiskAtTheFirstCheckpointLetsTheSameCommandStartAgain) {
  const Arguments flags = {"--dev_metric=bleu", "--early_stopping=5", "--optimizer=adam",
                           "--metrics=chrf", "--steps_per_external_eval=10"};
  // 45 or 90 kilobytes, by the shell: enough for the weights, and too little for Adam's state.
  const Arguments limited = {"sh", "-c", "ulimit -f 90; exec \"$@\"", "sh"};
  expect_failure(Process(limited + baton_command(train(flags))).wait(), 1,
                 {"ckpt-10", "too large"});
  ASSERT_THAT(saved_steps(model_), IsEmpty());
  ASSERT_THAT(saved_steps(model_ + "/best_bleu"), ElementsAre(10));
  fs::copy(model_, task_.path("other"), fs::copy_options::recursive);

  expect_unbroken(flags);
  for (const std::string file : {"/evaluations.jsonl", "/samples.jsonl"}) {
    EXPECT_EQ(task_.read("model" + file), task_.read("unbroken" + file));
  }
  // Another model does not have to beat the scores of the attempt that failed.
  succeed(task_.train("other") + flags + Arguments{"--num_units=8", steps_flag(1)});
  EXPECT_THAT(saved_steps(task_.path("other/best_chrf")), ElementsAre(1));
}

TEST_F(WholeRun, ASecondRunIsRefusedWhileTheFirstStillReadsItsFiles) {
  const std::string pipe = task_.path("slow.vi");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  fs::copy(task_.path("dev.en"), task_.path("slow.en"));
  const Arguments deep = {"--out_dir=" + task_.path("new/model")};
  Process first(baton_command(train(deep) + Arguments{"--dev_prefix=" + task_.path("slow")}));
  int end = -1;
  ASSERT_TRUE(eventually(
      [&] { return (end = open(pipe.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)) >= 0; }));
  expect_failure(run_baton(train(deep)), 1, {"another run"});

  // The first is refused in turn, for an empty file, and leaves nothing behind.
  close(end);
  expect_failure(first.wait(), 1, {"slow"});
  EXPECT_FALSE(fs::exists(task_.path("new")));
}

TEST_F(WholeRun, TimesCoverEveryStart) {
  // A batch is made at most a few steps early, so the first start waits for over a second.
  succeed(train({"--input_delay_ms=100", steps_flag(20)}));
  const double first = summary(model_, "seconds");
  const double first_training = summary(model_, "train_seconds");
  const double first_words = summary(model_, "wps") * first_training;
  const auto seconds_for_data = [&] {
    const std::string last = split_lines(task_.read("model/times.jsonl")).back();
    return store::Record::parse(last, "").records("rank_seconds").at(0).number("data").value();
  };
  const double first_waiting = seconds_for_data();

  succeed(train({steps_flag(21), "--ranks=2", "--strategy=data"}));
  EXPECT_EQ(summary(model_, "starts"), 2);
  EXPECT_GT(summary(model_, "seconds"), first);
  EXPECT_GT(summary(model_, "train_seconds"), first_training);
  EXPECT_GT(summary(model_, "wps") * summary(model_, "train_seconds"), first_words);
  EXPECT_GE(seconds_for_data(), first_waiting);
  EXPECT_THAT(page(), HasSubstr(report::duration(summary(model_, "seconds")) +
                                "</b>of wall time, in 2 starts"));

  // An older Baton kept no times, but its log bounds them.
  fs::remove(model_ + "/times.jsonl");
  task_.files().write("model/summary.json", R"({"seconds": 8})");
  task_.files().write("model/metrics.jsonl",
                      "{\"step\": 100, \"step_ms\": 1500}\n{\"step\": 200.0, \"step_ms\": 1200}\n");
  EXPECT_THAT(page(), HasSubstr("<b>4 min 30 s</b>of wall time<"));
}

TEST_F(WholeRun, ThePageIsDrawnAroundADamagedFile) {
  succeed(train());
  task_.files().write("model/comparison.json", R"({"candidates": [{"ranks": 1}]})");
  task_.files().write("model/planning.json", "");
  for (const char* name : {"/timeline.json", "/summary.json"}) fs::resize_file(model_ + name, 40);
  const Outcome outcome = succeed({"report", "--model", model_});
  for (const char* name : {"timeline", "summary", "comparison", "planning"}) {
    EXPECT_THAT(outcome.err, ContainsRegex(std::string("warning: [^\n]*") + name + ".json"));
  }
  const std::string html = task_.read("model/report.html");
  for (const char* part : {"aria-label='Perplexity'", "<b>20</b>steps", ">rank 0<", "devices 8"}) {
    EXPECT_THAT(html, HasSubstr(part));
  }
}

TEST_F(WholeRun, SamplesAreLoggedAndDrawnAsText) {
  task_.files().write("dev.vi", "\nmột <script>x\x1B[2J\xC2\x9B hai\n");
  task_.files().write("dev.en", "one\ntwo </dd>&amp; {} one\n");
  const Outcome outcome = succeed(train({"--steps_per_external_eval=10"}));
  const std::string output = split_lines(task_.read("model/output_dev")).at(1);
  EXPECT_THAT(outcome.err, HasSubstr("  dev sentence 2\n    src: một <script>x\\x1b[2J\\x9b hai\n"
                                     "    ref: two </dd>&amp; {} one\n    nmt: " +
                                     output + "\n# step 20"));
  EXPECT_THAT(logged(model_, "step", "samples.jsonl"), ElementsAre(10, 20));
  const std::string html = page();
  EXPECT_THAT(html, HasSubstr(">một &#60;script&#62;x\uFFFD[2J"));
  EXPECT_THAT(html, HasSubstr(">two &#60;/dd&#62;&#38;amp; {} one</dd>\n<dt>step 10</dt>"));
  EXPECT_THAT(html, HasSubstr("<dt>step 20</dt>"));
  EXPECT_THAT(html, Not(HasSubstr("<script")));

  EXPECT_THAT(succeed(train({"--sample_translations=0", steps_flag(21)})).err,
              Not(HasSubstr("src: ")));
}

TEST_F(WholeRun, AMissingOrAlteredVocabularyIsNamed) {
  const auto translate = [&] {
    return run_baton({"translate", "--device=cpu", "--threads=1", "--model", model_}, "ba\n");
  };
  fs::copy(BATON_SRC_TESTS_DIR "/store/version1_subwords/model", model_);
  fs::remove(model_ + "/source.spm");
  expect_failure(translate(), 1, {model_ + "/source.spm is missing"});
  fs::remove(model_ + "/target.spm");
  expect_failure(translate(), 1, {"source.spm and ", "target.spm are missing"});

  fs::remove_all(model_);
  fs::copy(BATON_SRC_TESTS_DIR "/store/version1/model", model_);
  task_.files().write("model/target.vocab", task_.read("model/source.vocab"));
  expect_failure(translate(), 1, {"other vocabularies than", model_ + "/target.vocab"});
}

TEST_F(WholeRun, TheOwnCorpusPresetNeedsOnlyACorpus) {
  const std::vector<std::string> lines = split_lines(task_.read("train.vi"));
  const auto tenth = std::ssize(std::set(lines.begin(), lines.end())) / 10;
  const Arguments small = {"--num_units=8", "--beam_width=1", "--device=cpu", "--threads=1"};
  const Arguments first = small + Arguments{"--preset=own-corpus", "--src=vi", "--tgt=en",
                                            "--train_prefix=" + task_.path("train"), steps_flag(1)};
  succeed(first + Arguments{"--out_dir=" + model_});
  EXPECT_EQ(saved("model").count("dev_pairs"), tenth);
  EXPECT_EQ(std::ssize(split_lines(task_.read("model/output_dev"))), tenth);
  EXPECT_THAT(succeed(small + Arguments{"--out_dir=" + model_, steps_flag(2)}).err,
              Not(HasSubstr("has changed")));

  succeed(first + Arguments{"--out_dir=" + task_.path("own"), "--dev_prefix=" + task_.path("dev")});
  EXPECT_EQ(saved("own").count("dev_pairs"), 0);
}

class InProcess : public Restarts {
 protected:
  train::Outcome run(const Arguments& more, train::Callbacks callbacks) {
    const Arguments command = train(more);
    if (!callbacks.on_message) {
      callbacks.on_message = [&](report::Severity /*severity*/, std::string_view line) {
        EXPECT_EQ(std::this_thread::get_id(), caller_);
        messages_.append(line) += '\n';
      };
    }
    const auto flags = cli::parse_flags(settings::kTrain, std::span(command).subspan(1));
    return train::train_in_process({settings::kTrain, flags}, callbacks);
  }

  std::thread::id caller_ = std::this_thread::get_id();
  std::string messages_;
};

TEST_F(InProcess, StopsWhenAskedAndCarriesOnAsTheProgramWould) {
  const auto interrupt_handler = [] {
    struct sigaction action {};
    sigaction(SIGINT, nullptr, &action);
    return action.sa_handler;
  };
  const auto handler = interrupt_handler();
  std::vector<double> losses;
  const auto until_7 = [&](std::string_view kind, const store::Record& record) {
    EXPECT_EQ(std::this_thread::get_id(), caller_);
    if (kind == "metrics") losses.push_back(record.number("loss").value());
    return record.count("step") != 7;
  };
  const train::Outcome stopped = run({}, {.on_record = until_7});
  EXPECT_FALSE(stopped.finished);
  EXPECT_EQ(stopped.step, 7);
  EXPECT_THAT(saved_steps(model_), ElementsAre(7));

  std::pair<std::int64_t, std::int64_t> shown;
  const auto show = [&](std::int64_t step, std::int64_t last_step) {
    shown = {step, last_step};
    return true;
  };
  const train::Outcome done = run({}, {.on_progress = show, .on_record = until_7});
  EXPECT_TRUE(done.finished);
  EXPECT_EQ(done.summary.pretty(), task_.read("model/summary.json"));
  EXPECT_THAT(shown, ::testing::Pair(20, 20));
  EXPECT_EQ(losses, logged(model_, "loss"));
  EXPECT_THAT(messages_, HasSubstr("Resuming from"));
  EXPECT_EQ(interrupt_handler(), handler);
  succeed(task_.train("unbroken"));
  expect_same_run(task_.path("unbroken"), model_, 0);
}

TEST_F(InProcess, SavesBeforeItPassesOnAnException) {
  struct Interrupt {};
  const auto interrupt = [](std::int64_t step, std::int64_t /*last_step*/) {
    if (step > 0) throw Interrupt();
    return true;
  };
  EXPECT_THROW(run({steps_flag(1000000), "--steps_per_stats=1000000"}, {.on_progress = interrupt}),
               Interrupt);
  EXPECT_EQ(saved_steps(model_).size(), 1);
}

TEST_F(InProcess, RefusesSeveralRanksAndASecondRun) {
  EXPECT_THROW(run({"--ranks=2"}, {}), std::invalid_argument);
  EXPECT_FALSE(fs::exists(model_));
  const auto nested = [&](std::string_view /*kind*/, const store::Record& /*record*/) {
    std::jthread([] { report::say("from a thread that the callback waits for"); }).join();
    EXPECT_THROW(run({"--out_dir=" + task_.path("other")}, {}), std::runtime_error);
    return false;
  };
  EXPECT_EQ(run({}, {.on_record = nested}).step, 1);
  EXPECT_THAT(messages_, HasSubstr("callback waits for"));
}

}  // namespace
}  // namespace baton::testing
