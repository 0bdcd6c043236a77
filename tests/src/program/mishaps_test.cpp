// Full disks, lost and altered files, and signals and kills under each kind of plan.

#include <csignal>

#include "tests/src/program/restarts.h"

namespace baton::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

constexpr const char* kNoSpace = "No space left on device";

class Mishaps : public Restarts {};

TEST_F(Mishaps, AFullDiskKeepsTheLastCheckpoint) {
  // The disk exists only in a mount namespace of its own, so the folder is copied off it.
  const std::string disk = task_.path("disk");
  fs::create_directory(disk);
  const auto on_small_disk = [&](const std::string& script, const Arguments& arguments) {
    return Process(Arguments{"unshare", "--mount", "--map-root-user", "sh", "-c",
                             R"(mount -t tmpfs -o size=300k none "$0" && )" + script, disk} +
                   arguments)
        .wait();
  };
  if (!have_tool("unshare") || on_small_disk("true", {}).status != 0) {
    GTEST_SKIP() << "cannot mount a small disk";
  }
  const Arguments flags = {"--steps_per_checkpoint=1", "--num_keep_ckpts=100"};
  expect_failure(
      on_small_disk(R"("$@"; status=$?; cp -R "$0/model" "$0/.."; exit $status)",
                    baton_command(train(flags) + Arguments{"--out_dir", disk + "/model"})),
      1, {disk + "/model/", kNoSpace});
  ASSERT_THAT(saved_steps(model_), Not(ElementsAre()));
  EXPECT_EQ(latest_checkpoint(model_).progress.step, saved_steps(model_).back());
  expect_unbroken(flags);
}

TEST_F(Mishaps, EveryWriteMayFindTheDiskFull) {
  const Arguments flags = {"--steps_per_checkpoint=5", "--steps_per_external_eval=5"};
  succeed(task_.train("start") + flags + Arguments{steps_flag(10)});
  succeed(task_.train("unbroken") + flags);
  for (const std::string file : {"plan.json", "baton.json", "output_dev", "best_bleu/source.vocab",
                                 "best_bleu/translate.ckpt-15.safetensors", "output_test",
                                 "timeline.json", "summary.json"}) {
    SCOPED_TRACE(file);
    fs::remove_all(model_);
    fs::copy(task_.path("start"), model_, fs::copy_options::recursive);
    fs::create_symlink("/dev/full", model_ + "/" + file + ".tmp");
    expect_failure(run_baton(train(flags)), 1, {file, kNoSpace});
    succeed({"translate", "--model", model_, "--device=cpu", "--threads=1"}, "ba\n");
    succeed(train(flags));
    expect_same_run(task_.path("unbroken"), model_, 0);
    EXPECT_EQ(task_.read("model/evaluations.jsonl"), task_.read("unbroken/evaluations.jsonl"));
  }
}

TEST_F(Mishaps, OutputThatCannotBeWrittenIsAnError) {
  succeed(train());
  const std::string input = task_.path("test.vi");
  for (const Arguments& command :
       {Arguments{"translate", "--model", model_, "--device=cpu"},
        Arguments{"score", "--ref", input},
        Arguments{"--out_dir", model_, "--device=cpu", "--inference_input_file", input,
                  "--inference_output_file=/dev/full"}}) {
    Process run(Arguments{"sh", "-c", R"(exec "$@" <"$0" >/dev/full)", input} +
                baton_command(command));
    expect_failure(run.wait(), 1, {"cannot write", kNoSpace});
  }
}

TEST_F(Mishaps, AnEvaluationThatWasCutShortIsMadeUp) {
  // Step 10 is saved, and the run ends before it is scored. Only a best model can hold it later.
  const Arguments flags = {"--steps_per_external_eval=10", "--num_keep_ckpts=1"};
  const Arguments ranks = {"--ranks=2", "--strategy=data"};
  fs::create_directory(model_);
  fs::create_symlink("/dev/full", model_ + "/output_dev.tmp");
  expect_failure(run_baton(train(flags)), 1, {kNoSpace});
  ASSERT_THAT(saved_steps(model_), ElementsAre(10));
  ASSERT_THAT(saved_steps(model_ + "/best_bleu"), ElementsAre());

  succeed(train(flags) + ranks + Arguments{steps_flag(11)});
  EXPECT_THAT(logged(model_, "step", "evaluations.jsonl"), ElementsAre(10, 11));
  EXPECT_EQ(logged(model_, "best_dev_bleu_step", "evaluations.jsonl").front(), 10);
}

TEST_F(Mishaps, ARunThatWasKilledAtItsVeryEndIsTidiedUp) {
  succeed(train());
  for (const char* name : {"timeline.json.tmp", "trace.json.tmp", "notes.tmp"}) {
    task_.files().write(std::string("model/") + name, "{");
  }
  succeed(train());
  EXPECT_FALSE(fs::exists(model_ + "/timeline.json.tmp"));
  EXPECT_FALSE(fs::exists(model_ + "/trace.json.tmp"));
  EXPECT_EQ(task_.read("model/notes.tmp"), "{");
}

TEST_F(Mishaps, RunningAFinishedModelAgainKeepsItsTimes) {
  succeed(train());
  const store::Record first = store::Record::read(model_ + "/summary.json");
  succeed(train());
  EXPECT_EQ(task_.read("model/summary.json"), first.pretty());

  succeed(train({"--metrics=chrf"}));
  EXPECT_THAT(task_.read("model/summary.json"), HasSubstr("dev_chrf"));
  EXPECT_EQ(summary(model_, "wps"), number_in(first, "wps"));

  fs::resize_file(model_ + "/summary.json", 10);
  succeed(train());
  EXPECT_EQ(summary(model_, "step"), 20);
}

TEST_F(Mishaps, TheFolderMakesUpForLostVocabularies) {
  succeed(task_.train("unbroken"));
  succeed(train({steps_flag(10)}));
  fs::remove(task_.path("vocab.en"));
  EXPECT_THAT(succeed(train({steps_flag(15)})).err, HasSubstr("vocabularies in " + model_));
  fs::remove(task_.path("vocab.vi"));
  succeed(train({"--ranks=2", "--strategy=data"}));
  expect_same_run(task_.path("unbroken"), model_, 1e-4);
  expect_failure(run_baton(task_.train("new")), 1, {"vocab.vi", "No such file"});
}

TEST_F(Mishaps, AnAlteredCheckpointIsNamedAndPassedOver) {
  const Arguments flags = {"--steps_per_checkpoint=10"};
  succeed(train(flags));
  const std::string name = "model/translate.ckpt-20.safetensors";
  std::string bytes = task_.read(name);
  bytes[bytes.size() / 2] ^= 1;
  task_.files().write(name, bytes);
  const Outcome outcome = succeed(train(flags));
  EXPECT_THAT(outcome.err, HasSubstr(name + " is damaged: its checksum"));
  EXPECT_THAT(outcome.err, HasSubstr("Resuming from " + model_ + "/translate.ckpt-10"));
  expect_unbroken(flags);
}

TEST_F(Mishaps, ANewerFormatIsRefusedAndLeftAlone) {
  succeed(train({"--steps_per_checkpoint=10"}));
  for (const std::string name : {"model/baton.json", "model/translate.ckpt-20.safetensors"}) {
    const std::string sound = task_.read(name);
    std::string newer = sound;
    newer[newer.find('1', newer.find("format_version"))] = '9';
    task_.files().write(name, newer);
    const auto before = folder_state(model_);
    for (const Arguments& command :
         {train({steps_flag(30)}),
          {"translate", "--device=cpu", "--ckpt", model_ + "/translate.ckpt-20"},
          {"average", "--model", model_, "--last=2", "--output", task_.path("mean")}}) {
      expect_failure(run_baton(command), 1, {name, "format version 9", "newer"});
    }
    EXPECT_EQ(folder_state(model_), before);
    task_.files().write(name, sound);
  }
}

struct NamedPlan {
  const char* name;
  Arguments flags;
};

class UnderAPlan : public Mishaps, public ::testing::WithParamInterface<NamedPlan> {};

TEST_P(UnderAPlan, SignalsSaveAndKillsLoseNoCheckpoint) {
  const Arguments flags = GetParam().flags + Arguments{"--optimizer=adam", "--moving_average=0.9"};
  std::int64_t saved = 0;
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    SCOPED_TRACE(signal);
    const std::string period = signal == SIGKILL ? "1" : "1000000";
    Process run(endless(flags + Arguments{"--steps_per_external_eval=1000000",
                                          "--steps_per_checkpoint=" + period}));
    await_step(run, model_, saved + 5);
    // Ctrl-C reaches every rank, and a batch system's SIGTERM only the first.
    if (signal == SIGTERM) {
      run.signal(signal);
    } else {
      run.signal_group(signal);
    }
    const Outcome outcome = run.wait();
    const std::int64_t now = latest_checkpoint(model_).progress.step;
    EXPECT_GT(now, saved);
    saved = now;
    if (signal == SIGKILL) continue;
    expect_failure(outcome, 1, {"signal", "saved"});
    EXPECT_EQ(saved, logged(model_, "step").back());
  }
  expect_unbroken(flags + Arguments{steps_flag(saved + 2), "--steps_per_checkpoint=1000000"});
}

INSTANTIATE_TEST_SUITE_P(
    Mishaps, UnderAPlan,
    ::testing::Values(
        NamedPlan{"Accumulation", {"--micro_batches=2"}},
        NamedPlan{"ShardedData",
                  {"--ranks=2", "--strategy=data", "--micro_batches=1", "--sharded_update"}},
        NamedPlan{"Pipeline", {"--ranks=2", "--strategy=pipeline", "--micro_batches=2"}},
        NamedPlan{"Threads",
                  {"--ranks=2", "--strategy=data", "--micro_batches=1", "--communicator=local"}}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace baton::testing
