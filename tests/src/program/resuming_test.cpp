// Nothing is lost: restarts, signals, crashes, full disks, damaged files and divergence.

#include <csignal>
#include <random>
#include <thread>

#include "tests/src/program/restarts.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

class Resuming : public Restarts {};

TEST_F(Resuming, TwentyStepsEqualTenAndTen) {
  for (const Arguments& flags :
       {Arguments{"--preset=tutorial"}, Arguments{"--preset=gnmt", "--decay_scheme="},
        Arguments{"--attention=luong", "--optimizer=adam", "--warmup_steps=15"}}) {
    SCOPED_TRACE(flags.front());
    fs::remove_all(model_);
    succeed(train(flags) + Arguments{steps_flag(10)});
    expect_unbroken(flags);
    const std::string name = "/translate.ckpt-20.safetensors";
    EXPECT_TRUE(task_.read("model" + name) == task_.read("unbroken" + name));
  }
}

TEST_F(Resuming, WorksAtEveryPlaceInAnEpoch) {
  // An epoch has nine batches.
  for (const int stop : {1, 5, 8, 9, 10}) succeed(train({"--num_buckets=1", steps_flag(stop)}));
  expect_unbroken({"--num_buckets=1"});
  EXPECT_EQ(logged(model_, "epoch")[7], 0);
  EXPECT_EQ(logged(model_, "epoch")[8], 1);
}

TEST_F(Resuming, NeedsOnlyTheFolder) {
  succeed(train({steps_flag(10), "--attention=luong", "--dropout=0.4"}));
  succeed({"train", "--out_dir", model_, steps_flag(20), "--device=cpu", "--threads=1"});
  succeed(task_.train("unbroken") + Arguments{"--attention=luong", "--dropout=0.4"});
  expect_same_run(task_.path("unbroken"), model_, 0);

  EXPECT_THAT(succeed(train()).err, HasSubstr("has had all its steps"));
  EXPECT_THAT(logged(model_, "step", "evaluations.jsonl"), ElementsAre(10, 20));
}

TEST_F(Resuming, TakesNewDataAndANewOptimiser) {
  succeed(train({steps_flag(10)}));
  const Outcome outcome =
      succeed(train({"--optimizer=adam", "--train_prefix=" + task_.path("dev")}));
  EXPECT_THAT(outcome.err, HasSubstr("training data has changed"));
  EXPECT_EQ(logged(model_, "lr").back(), 0.001);
  EXPECT_EQ(latest_checkpoint(model_).state.updates, 10);
}

TEST_F(Resuming, KeepsTheBestModelAcrossRuns) {
  const Arguments flags = {"--metrics=chrf", "--optimizer=adam", "--attention=luong"};
  succeed(train(flags) +
          Arguments{"--learning_rate=0.03", steps_flag(150), "--steps_per_stats=50"});
  const double best = summary(model_, "best_dev_chrf");
  succeed(train(flags) + Arguments{"--tgt_max_len_infer=1", steps_flag(151)});
  EXPECT_LT(summary(model_, "dev_chrf"), best);
  EXPECT_EQ(summary(model_, "best_dev_chrf"), best);
  EXPECT_THAT(saved_steps(model_ + "/best_chrf"), ElementsAre(150));

  for (const auto step : saved_steps(model_)) {
    fs::remove(store::ModelFolder(model_).checkpoint_path(step));
  }
  expect_failure(run_baton(train()), 1, {"best_bleu", "would overwrite"});
}

TEST_F(Resuming, FallsBackFromADamagedCheckpoint) {
  // The checkpoint before it lies inside a stats period.
  const Arguments flags = {"--steps_per_checkpoint=7", "--steps_per_stats=4"};
  succeed(train(flags));
  const std::string last = model_ + "/translate.ckpt-20.safetensors";
  fs::resize_file(last, fs::file_size(last) - 1);
  const Outcome outcome = succeed(train(flags));
  EXPECT_THAT(outcome.err, HasSubstr(last + " is damaged"));
  EXPECT_THAT(outcome.err, HasSubstr("Resuming from " + model_ + "/translate.ckpt-14"));
  EXPECT_TRUE(fs::exists(last + ".damaged"));
  expect_unbroken(flags);

  for (const auto step : saved_steps(model_)) {
    fs::resize_file(store::ModelFolder(model_).checkpoint_path(step), 100);
  }
  const auto before = folder_state(model_);
  expect_failure(run_baton(train(flags)), 1, {"no sound checkpoint"});
  EXPECT_EQ(folder_state(model_), before);
}

TEST_F(Resuming, FollowsASignal) {
  for (const int signal : {SIGINT, SIGTERM}) {
    fs::remove_all(model_);
    Process run(endless({"--steps_per_checkpoint=100000", "--steps_per_external_eval=100000"}));
    await_step(run, model_, 3);
    run.signal(signal);
    expect_failure(run.wait(), 1, {"signal", "saved"});
    ASSERT_THAT(saved_steps(model_), ElementsAre(logged(model_, "step").back()));
    expect_unbroken({steps_flag(saved_steps(model_)[0] + 5), "--steps_per_checkpoint=100000",
                     "--steps_per_external_eval=100000"});
  }
}

TEST_F(Resuming, FollowsAHangUpUnlessThatIsIgnored) {
  const Arguments rarely = {"--steps_per_checkpoint=1000000", "--steps_per_external_eval=1000000"};
  Process run(Arguments{"env", "--default-signal=HUP"} + endless(rarely));
  await_step(run, model_, 3);
  run.signal(SIGHUP);
  expect_failure(run.wait(), 1, {"signal", "saved"});
  ASSERT_THAT(saved_steps(model_), ElementsAre(logged(model_, "step").back()));

  Process detached(Arguments{"nohup"} + endless(rarely));
  await_step(detached, model_, saved_steps(model_)[0] + 3);
  detached.signal(SIGHUP);
  await_step(detached, model_, split_lines(task_.read("model/metrics.jsonl")).size() + 10);
  EXPECT_THAT(detached.err_so_far(), Not(HasSubstr("error")));
}

TEST_F(Resuming, FollowsTheEndOfThePipeForItsMessages) {
  // That is what Ctrl-C does to `baton train 2>&1 | tee log`.
  Process(Arguments{"env", "--default-signal=PIPE", "sh", "-c", R"("$@" 2>&1 | head -n 9)", "sh"} +
          endless({"--steps_per_checkpoint=1000000", "--steps_per_external_eval=1000000"}))
      .wait();
  EXPECT_THAT(saved_steps(model_), ElementsAre(logged(model_, "step").back()));
}

TEST_F(Resuming, FollowsKillsAtRandomMoments) {
  const Arguments flags = {"--steps_per_checkpoint=1", "--steps_per_external_eval=3",
                           "--num_keep_ckpts=1", "--optimizer=adam"};
  std::mt19937 random(5);
  std::int64_t saved = 0;
  for (int kill = 0; kill < 8; ++kill) {
    Process run(endless(flags));
    await_step(run, model_, saved + 5);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 10000));
    run.signal(SIGKILL);
    const Outcome outcome = run.wait();
    EXPECT_EQ(outcome.status, 128 + SIGKILL);
    EXPECT_THAT(outcome.err, Not(HasSubstr("damaged")));
    const std::int64_t now = latest_checkpoint(model_).progress.step;
    EXPECT_GT(now, saved);
    saved = now;
  }
  expect_unbroken(flags + Arguments{steps_flag(saved + 3)});
}

TEST_F(Resuming, FollowsAFileSizeLimit) {
  succeed(train({steps_flag(10)}));
  // 16 or 32 kilobytes, by the shell: enough for the logs, and too little for a checkpoint.
  const Outcome outcome =
      Process(Arguments{"sh", "-c", "ulimit -f 32; exec \"$@\"", "sh"} + baton_command(train()))
          .wait();
  expect_failure(outcome, 1, {"translate.ckpt-20", "File too large"});
  EXPECT_THAT(saved_steps(model_), ElementsAre(10));
  expect_unbroken({});
}

TEST_F(Resuming, ReportsAFolderThatHasGone) {
  Process run(endless());
  await_step(run, model_, 3);
  fs::rename(model_, task_.path("moved"));
  expect_failure(run.wait(), 1, {model_, "No such file or directory"});
}

TEST_F(Resuming, IsRefusedWhileAnotherRunHasTheFolder) {
  Process run(endless());
  await_step(run, model_, 1);
  expect_failure(run_baton(train()), 1, {"another run", model_});
  run.signal(SIGTERM);
  expect_failure(run.wait(), 1, {"signal"});
}

TEST_F(Resuming, FollowsDivergence) {
  succeed(train({steps_flag(10)}));
  const std::string settings = task_.read("model/baton.json");
  expect_failure(run_baton(train({"--learning_rate=100", steps_flag(200)})), 1,
                 {"diverged", "translate.ckpt-10", "--learning_rate"});
  EXPECT_THAT(saved_steps(model_), ElementsAre(10));
  EXPECT_EQ(task_.read("model/baton.json"), settings);
  expect_unbroken({});
}

TEST_F(Resuming, NeverSavesALastUpdateThatRuinsTheModel) {
  expect_failure(run_baton(train({"--learning_rate=1e9", steps_flag(1)})), 1,
                 {"diverged", "dev perplexity", "No checkpoint"});
  EXPECT_THAT(saved_steps(model_), ElementsAre());
}

}  // namespace
}  // namespace baton::testing
