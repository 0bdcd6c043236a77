#include <gmock/gmock.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "parallel/comm/timing.h"
#include "tests/parallel/comm/jobs.h"
#include "tests/parallel/comm/subject.h"

namespace baton::parallel {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Outcome;
using ::testing::StartsWith;

[[noreturn]] void hang() {
  while (true) pause();
}

/// Keeps a rank busy, and says so, for at least this long.
void work_for(Rank& rank, double seconds) {
  for (AwakeClock clock; clock.seconds() < seconds;) {
    rank.control.progress();
    std::this_thread::sleep_for(kTick / 5);
  }
}

/// Three ranks sum a large tensor for ever. `culprit` does `mischief` with a sum under way.
void train(Rank& rank, int culprit, const std::function<void(Rank&)>& mischief) {
  const Group all = {0, 1, 2};
  rank.communicator.connect({all}, {});
  constexpr int kSize = 1 << 20;
  const Buffer memory = rank.device.allocate(kSize * sizeof(float));
  const auto abandon = [](Communicator* communicator) { communicator->abandon(); };
  const std::unique_ptr<Communicator, decltype(abandon)> guard(&rank.communicator, abandon);
  const Tensor tensor = Tensor::dense(memory.get(), DType::kF32, 1, kSize);
  const std::unique_ptr<Stream> stream = rank.device.make_stream(Priority::kLow);
  stream->run(op::Zero{tensor});
  for (int step = 0;; ++step) {
    const Ticket ticket = rank.communicator.all_reduce(tensor, all, *stream);
    if (step == 2 && rank.index == culprit) mischief(rank);
    rank.communicator.wait(ticket, *stream);
    stream->synchronize();
  }
}

class Faults : public testing::EachSetup {
 protected:
  bool on_gpu() const { return GetParam().starts_with("cuda"); }
  JobOptions job() const { return testing::job_options(GetParam(), 3); }

  /// With a time-out that starting a process, or a GPU, fits into.
  JobOptions impatient_job() const {
    JobOptions options = job();
    options.stall_seconds = on_gpu() ? 8 : 1.5;
    return options;
  }

  Outcome run(const JobOptions& options, const std::function<void(Rank&)>& body) const {
    return testing::run_subject(options, body, {{}}, on_gpu() ? 50 : 15);
  }

  Outcome disturb(const JobOptions& options, int culprit,
                  const std::function<void(Rank&)>& mischief) const {
    return run(options, [&](Rank& rank) { train(rank, culprit, mischief); });
  }
};

void expect_end(const Outcome& outcome, int status,
                const ::testing::Matcher<std::string>& message) {
  EXPECT_THAT(outcome.statuses, ElementsAre(status));
  EXPECT_THAT(outcome.errors, ElementsAre(message));
}

TEST_P(Faults, ARankThatRunsOutOfMemoryIsNamed) {
  JobOptions options = job();
  options.memory_limit = 64 << 20;
  expect_end(disturb(options, 2, [](Rank& rank) { rank.device.allocate(1 << 30); }), 1,
             StartsWith("rank 2: out of memory"));
}

TEST_P(Faults, TheErrorOfRank0KeepsItsType) {
  expect_end(disturb(job(), 0, [](Rank&) { throw std::invalid_argument("no such flag"); }), 2,
             "no such flag");
}

TEST_P(Faults, ARefusalByAllIsPrintedOnceEvenIfRank0IsLast) {
  const auto refuse = [](Rank& rank) {
    if (rank.index == 0) work_for(rank, 0.2);
    throw std::invalid_argument("no such flag");
  };
  expect_end(run(job(), refuse), 2, "no such flag");
}

TEST_P(Faults, RanksThatDisagreeAreRefused) {
  const auto body = [](Rank& rank) {
    require_agreement(rank, {{"seed", "1"}});
    require_agreement(rank, {{"seed", "1"}, {"num_units", rank.index == 1 ? "64" : "32"}});
  };
  expect_end(run(job(), body), 1,
             R"(the ranks differ in num_units: "32" on ranks 0 and 2; "64" on rank 1)");
}

TEST_P(Faults, AStuckRankIsNamedAndNotThoseThatWaitForIt) {
  expect_end(disturb(impatient_job(), 1, [](Rank&) { hang(); }), 1,
             StartsWith("rank 1 stalled: no progress"));
}

TEST_P(Faults, AFailureEndsTheJobWhileRank0IsInLongWork) {
  const auto body = [](Rank& rank) {
    if (rank.index == 2) throw std::runtime_error("bad disk");
    work_for(rank, 1000);
  };
  expect_end(run(job(), body), 1, "rank 2: bad disk");
}

TEST_P(Faults, RanksThatWaitForEachOtherAreListed) {
  const auto body = [](Rank& rank) {
    rank.communicator.connect({}, {{0, 1}});
    if (rank.index == 2) return;
    const Buffer memory = rank.device.allocate(sizeof(float));
    const Tensor tensor = Tensor::dense(memory.get(), DType::kF32, 1, 1);
    const std::unique_ptr<Stream> stream = rank.device.make_stream(Priority::kLow);
    rank.communicator.wait(rank.communicator.receive({&tensor, 1}, 1 - rank.index, *stream),
                           *stream);
    stream->synchronize();
  };
  expect_end(run(impatient_job(), body), 1,
             HasSubstr("rank 0 waits for rank 1; rank 1 waits for rank 0"));
}

TEST_P(Faults, WaitingForABusyRank0IsNoStall) {
  const JobOptions options = impatient_job();
  const Outcome outcome = run(options, [&](Rank& rank) {
    if (rank.index == 0) work_for(rank, 1.6 * options.stall_seconds);
    EXPECT_EQ(rank.control.broadcast(rank.index == 0 ? "go on" : ""), "go on");
  });
  EXPECT_THAT(outcome.statuses, ElementsAre(0));
}

INSTANTIATE_TEST_SUITE_P(Setups, Faults, ::testing::Values("local", "gloo", "cuda_nccl"),
                         testing::setup_name);

class ProcessFaults : public Faults {};

TEST_P(ProcessFaults, AKilledRankIsNamed) {
  expect_end(disturb(job(), 2, [](Rank&) { raise(SIGKILL); }), 1,
             StartsWith("rank 2 died of signal 9"));
}

TEST_P(ProcessFaults, ARankThatExitsEarlyIsNamed) {
  expect_end(disturb(job(), 1, [](Rank&) { std::_Exit(0); }), 1, "rank 1 exited with status 0");
}

TEST_P(ProcessFaults, AKilledRank0TakesTheOthersAlongEvenIfStopped) {
  const auto body = [](Rank& rank) {
    const pid_t last = std::stoi(rank.control.all_gather(std::to_string(getpid())).back());
    train(rank, 0, [&](Rank& self) {
      kill(last, SIGSTOP);
      work_for(self, 0.1);
      raise(SIGKILL);
    });
  };
  expect_end(run(job(), body), -SIGKILL, "rank 0 died");
}

TEST_P(ProcessFaults, AStoppedRankIsNamed) {
  expect_end(disturb(impatient_job(), 2, [](Rank&) { raise(SIGSTOP); }), 1,
             StartsWith("rank 2 stalled"));
}

TEST_P(ProcessFaults, AStoppedRank0IsNamed) {
  expect_end(disturb(impatient_job(), 0, [](Rank&) { raise(SIGSTOP); }), 1,
             StartsWith("rank 0 stalled"));
}

INSTANTIATE_TEST_SUITE_P(Setups, ProcessFaults, ::testing::Values("gloo", "cuda_nccl"),
                         testing::setup_name);

// A terminal sends its signals to a process group. Each subject has a group of its own.

TEST(Terminal, AnUnhandledCtrlCLeavesNoProcess) {
  const Outcome outcome = testing::run_subject(testing::job_options("gloo", 3), [](Rank& rank) {
    train(rank, 1, [](Rank&) { kill(0, SIGINT); });
  });
  EXPECT_THAT(outcome.statuses, ElementsAre(-SIGINT));
  EXPECT_THAT(outcome.errors, ElementsAre());
}

TEST(Terminal, CtrlCLetsRank0StopTheJobInOrder) {
  static std::atomic<bool> interrupted;
  const Outcome outcome = testing::run_subject(testing::job_options("gloo", 3), [](Rank& rank) {
    if (rank.index == 0) {
      std::signal(SIGINT, [](int) { interrupted = true; });
      kill(0, SIGINT);
    }
    while (rank.control.broadcast(interrupted ? "stop" : "go on") != "stop") {
    }
  });
  EXPECT_THAT(outcome.statuses, ElementsAre(0));
}

TEST(Terminal, AJobThatIsSuspendedAsAWholeHasNotStalled) {
  JobOptions options = testing::job_options("gloo", 2);
  options.stall_seconds = 1.5;
  const Outcome outcome = testing::run_subject(options, [](Rank& rank) {
    if (rank.index == 0) {
      // The shell ignores the suspension, which it sends, and so can end it.
      // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
      EXPECT_EQ(std::system("trap '' TSTP; kill -TSTP 0; sleep 2; kill -CONT 0"), 0);
      work_for(rank, 0.3);
    }
    rank.control.all_gather({});
  });
  EXPECT_THAT(outcome.statuses, ElementsAre(0));
}

TEST(StartUp, ARankThatExitsBeforeItJoinsIsNamed) {
  if (placement() && placement()->rank == 2) std::_Exit(7);
  expect_end(testing::run_subject(testing::job_options("gloo", 3), [](Rank&) {}), 1,
             "rank 2 exited with status 7");
}

TEST(StartUp, ARankThatHasNotJoinedYetDiesWithRank0) {
  if (placement()) {
    kill(getppid(), SIGKILL);
    hang();
  }
  EXPECT_THAT(testing::run_subject(testing::job_options("gloo", 2), [](Rank&) {}).statuses,
              ElementsAre(-SIGKILL));
}

TEST(StartUp, TheProbeOfASilentLinkNamesItsRanks) {
  JobOptions options = testing::job_options("local", 3);
  options.stall_seconds = 0.5;
  options.link.latency_seconds = 1000;
  EXPECT_THAT(
      [&] { run_job(options, [](Rank& rank) {
              rank.communicator.connect({}, {{2, 1}});
            }); },
      ::testing::ThrowsMessage<JobError>(
          AllOf(HasSubstr("start-up probe"), HasSubstr("between ranks 1 and 2"))));
}

}  // namespace
}  // namespace baton::parallel
