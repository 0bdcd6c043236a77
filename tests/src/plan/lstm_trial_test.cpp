// --lstm_kernels=auto, on fake cards whose updates take as long as a test says.

#include "src/plan/lstm_trial.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "parallel/comm/job.h"
#include "src/base/console.h"
#include "src/plan/task.h"
#include "src/train/engine.h"
#include "tests/src/plan/fake_card.h"
#include "tests/src/plan/plan_settings.h"
#include "tests/support/program.h"

namespace baton::testing {
namespace {

using enum LstmKernels;
using Source = plan::LstmTrial::Source;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class LstmTrials : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const char* folder = std::getenv("XDG_CACHE_HOME")) users_cache_ = folder;
    setenv("XDG_CACHE_HOME", (files_ / "cache").c_str(), 1);
  }
  void TearDown() override {
    unsetenv("XDG_CACHE_HOME");
    if (users_cache_) setenv("XDG_CACHE_HOME", users_cache_->c_str(), 1);
  }

  static plan::Task task_of(const Arguments& more) {
    const Arguments flags = {"--num_units=8",      "--src_vocab_size=20", "--tgt_vocab_size=20",
                             "--batch_size=4",     "--src_len=3",         "--tgt_len=3",
                             "--lstm_kernels=auto"};
    return plan::Task(settings_of(flags + more));
  }

  void on_cards(int ranks, const std::function<void(parallel::Rank&, FakeCard&)>& body) {
    parallel::JobOptions job{
        .ranks = ranks, .threads = 1, .transport = parallel::CommunicatorKind::kLocal};
    job.make_device = [](int rank) {
      auto card = std::make_unique<FakeCard>(std::to_string(rank));
      card->has_choice = true;
      return card;
    };
    kernels_.assign(ranks, kAuto);
    parallel::run_job(job, [&](parallel::Rank& rank) {
      auto& card = dynamic_cast<FakeCard&>(rank.device);
      body(rank, card);
      kernels_[rank.index] = card.lstm;
    });
  }

  /// Two ranks, of which only the second may have a stepwise layer. That one's clock is the other
  /// way round, which must not count.
  std::optional<plan::LstmTrial> choose(double baton, double mixed, const Arguments& flags = {}) {
    const plan::Task task = task_of(flags);
    const parallel::Workload workload{task.model(), {.limits = task.limits()}, task.batches()};
    const parallel::Plan plan{.stages = {{task.model().all_blocks(), 2}}, .micro_batches = 2};
    std::optional<plan::LstmTrial> trial;
    timed_ = 0;
    on_cards(2, [&](parallel::Rank& rank, FakeCard& card) {
      const auto found = plan::choose_lstm_kernels(rank, task.settings(), workload, plan, [&] {
        ++timed_;
        card.kernel_record()->note(rank.index == 1 ? layer_ : gpu::Kernel::kPersistentLstm);
        return (card.lstm == kMixed) == (rank.index == 0) ? mixed : baton;
      });
      if (rank.index == 0) trial = found;
    });
    return trial;
  }

  TempDir files_;
  gpu::Kernel layer_ = gpu::Kernel::kStepwiseLstm;
  std::vector<LstmKernels> kernels_;  // By rank, at the end of the job.
  std::atomic<int> timed_ = 0;

 private:
  std::optional<std::string> users_cache_;
};

TEST_F(LstmTrials, EveryRankTakesWhatIsClearlyFasterOnRank0) {
  const Arguments fresh = {"--profile_cache=off"};
  EXPECT_EQ(describe(choose(0.005, 0.003, fresh).value()),
            "mixed (an update took 3.00 ms with mixed and 5.00 ms with baton)");
  EXPECT_THAT(kernels_, Each(kMixed));
  for (const double mixed : {0.007, 0.0049, 0.0}) {
    choose(0.005, mixed, fresh);
    EXPECT_THAT(kernels_, Each(kBaton)) << mixed;
    EXPECT_EQ(timed_, 4);
  }
  EXPECT_FALSE(std::filesystem::exists(files_ / "cache"));
}

TEST_F(LstmTrials, CudnnIsNotTriedIfEveryLayerIsFused) {
  layer_ = gpu::Kernel::kResidentLstm;
  EXPECT_THAT(describe(choose(0.005, 0.001).value()), HasSubstr("baton (cuDNN was not timed"));
  EXPECT_EQ(timed_, 2);
  EXPECT_THAT(kernels_, Each(kBaton));
}

TEST_F(LstmTrials, OnlyAutoIsTimedAndItIsTheDefault) {
  EXPECT_EQ(settings::Request(settings::kTrain, {}).resolve().lstm_kernels, "auto");
  for (const char* name : {"baton", "mixed", "cudnn"}) {
    EXPECT_FALSE(choose(0.005, 0.001, {"--lstm_kernels", name}));
    EXPECT_EQ(timed_, 0);
    EXPECT_THAT(kernels_, Each(kAuto)) << "as they were";
  }
}

TEST_F(LstmTrials, TheCacheHoldsForTheSameWorkAlone) {
  choose(0.005, 0.003);
  EXPECT_EQ(choose(0.005, 0.007, {"--random_seed=2"}).value().source, Source::kCache);
  EXPECT_EQ(timed_, 0);
  EXPECT_THAT(kernels_, Each(kMixed));
  for (const char* flag :
       {"--num_units=12", "--batch_size=6", "--gpu_limits=t4", "--profile_cache=refresh"}) {
    EXPECT_EQ(choose(0.005, 0.007, {flag}).value().source, Source::kTimed) << flag;
    EXPECT_THAT(kernels_, Each(kBaton)) << flag;
  }
}

TEST_F(LstmTrials, AResumedRunKeepsItsKernelsWhateverIsFasterNow) {
  const std::filesystem::path folder = files_ / "";
  const Arguments run = {"--out_dir", folder.string(), "--profile_cache=off"};
  save_lstm_trial(choose(0.005, 0.003, run), folder);
  EXPECT_THAT(describe(choose(0.005, 0.007, run).value()), HasSubstr("5.00 ms with baton, in an"));
  EXPECT_EQ(timed_, 0);
  EXPECT_THAT(kernels_, Each(kMixed));

  EXPECT_EQ(choose(0.005, 0.007, run + Arguments{"--batch_size=6"}).value().source, Source::kTimed);
  files_.write("kernels.json", "{\"lstm_ker");
  EXPECT_EQ(choose(0.005, 0.007, run).value().source, Source::kTimed);
  plan::save_lstm_trial(std::nullopt, folder);
  EXPECT_FALSE(std::filesystem::exists(folder / "kernels.json"));
}

TEST_F(LstmTrials, ARunTimesRealUpdatesAndGoesOnIfCudnnsDoNotFit) {
  const plan::Task task = task_of({"--num_units=12", "--close_unused_links", "--strategy=data"});
  std::vector<std::string> messages;
  on_cards(2, [&](parallel::Rank& rank, FakeCard& card) {
    const report::Redirect listen(report::Redirect::Scope::kThread, [&](auto, auto line) {
      if (rank.index == 0) messages.emplace_back(line);
    });
    card.after_operation = [&](const op::Any&) {
      card.kernel_record()->note(gpu::Kernel::kStepwiseLstm);
    };
    card.extra_cudnn_bytes = rank.index == 1 ? std::size_t{64} << 20 : 0;
    card.limit_memory(std::size_t{32} << 20);
    train::Engine engine(rank, task.settings(), task.model(), task.limits(), {}, task.batches(), 1);
    engine.executor().step(task.batches()[0].pairs(), 0, 0.1F);
    engine.executor().take_totals();
    if (rank.index > 0) return;
    EXPECT_GT(engine.decision().lstm_trial.value().baton_seconds, 0);
    engine.report();
  });
  EXPECT_THAT(kernels_, ElementsAre(kBaton, kBaton));
  EXPECT_THAT(messages,
              Contains(HasSubstr("kernels is left out, since its trial failed on rank 1")));
  EXPECT_THAT(messages, Contains(HasSubstr("LSTM kernels: baton")));
  EXPECT_THAT(messages, Contains(HasSubstr("misses the fused kernels")));
}

}  // namespace
}  // namespace baton::testing
