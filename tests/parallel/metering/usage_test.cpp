// Where the time went: the meter on one device, and the audit of several.

#include <gmock/gmock.h>

#include <chrono>
#include <thread>

#include "parallel/metering/audit.h"
#include "tests/parallel/mock_gpu.h"
#include "tests/parallel/training.h"

namespace baton::parallel::fixtures {
namespace {

using namespace std::chrono_literals;

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The parameter is "mock" or "cuda".
class MeterTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "mock") {
      recipe_.job.make_device = [](int) { return std::make_unique<MockGpu>(make_cpu_device(1)); };
      return;
    }
    if (const GpuCensus gpus = find_gpus(); gpus.count == 0) GTEST_SKIP() << gpus.why_none;
    recipe_.job.device = DeviceKind::kCuda;
  }

  void with_executor(const Plan& plan, const std::function<void(Rank&, Executor&)>& body) {
    recipe_.job.ranks = plan.ranks();
    run_job(recipe_.job, [&](Rank& rank) {
      Executor executor(rank, model_, plan, recipe_.options);
      body(rank, executor);
    });
  }

  /// Always on a batch of one short sentence.
  void run_steps(Executor& executor, int first, int count) const {
    const Batch batch(model_.config(), 2);
    for (int step = first; step < first + count; ++step) executor.step(batch.pairs(), step, 0.1F);
  }

  const Model model_{small_config("tutorial")};
  Recipe recipe_;
};

TEST_P(MeterTest, AGapGoesToWhatTheHostWasDoing) {
  with_executor(single_plan(model_), [&](Rank&, Executor& executor) {
    const auto start = std::chrono::steady_clock::now();
    run_steps(executor, 0, 100);
    executor.take_totals();
    executor.turn_to(Use::kEvaluation);
    std::this_thread::sleep_for(60ms);
    executor.turn_to(Use::kData);
    std::this_thread::sleep_for(30ms);
    run_steps(executor, 100, 100);
    executor.take_totals();
    const double least = seconds_since(start);
    const TimeSpent spent = executor.usage().mean();
    EXPECT_GE(spent[Use::kEvaluation], 0.059);
    EXPECT_GE(spent[Use::kData], 0.029);
    EXPECT_GT(spent[Use::kCompute], 0);
    EXPECT_EQ(spent[Use::kCommunication] + spent[Use::kPipelineIdle] + spent[Use::kSaving], 0);
    // Nothing is counted twice, and the updates that were not sampled are there.
    EXPECT_LE(spent.total(), 1.01 * seconds_since(start));
    EXPECT_GE(spent.total(), 0.9 * least);
  });
}

TEST_P(MeterTest, ATraceTimesEachPassOfTheLastUpdates) {
  recipe_.options.traced_updates = 3;
  with_executor(single_plan(model_), [&](Rank&, Executor& executor) {
    run_steps(executor, 0, 80);
    const Usage usage = executor.usage();
    std::vector<std::string> names;
    for (const Span& span : usage.ranks.at(0).spans) {
      EXPECT_GE(span.step, 77);
      if (span.step == 79 && span.use == Use::kCompute) names.push_back(span.name);
    }
    EXPECT_THAT(names, ::testing::ElementsAre("forward", "backward", "update", "update"));
  });
}

TEST_P(MeterTest, AStagedSnapshotEqualsAPlainOne) {
  recipe_.options.optimizer = Optimizer::kAdam;
  for (const Strategy strategy : {Strategy::kSingle, Strategy::kData, Strategy::kPipeline}) {
    with_executor(balanced(model_, strategy, 2), [&](Rank& rank, Executor& executor) {
      run_steps(executor, 0, 3);
      const PendingSnapshot first = executor.start_snapshot();
      const Snapshot expected = executor.snapshot(true);
      run_steps(executor, 3, 3);
      const PendingSnapshot second = executor.start_snapshot();
      const Snapshot later = executor.snapshot(true);
      if (rank.index > 0) return;
      expect_same(first.get(), expected, 0);
      expect_same(second.get(), later, 0);
      EXPECT_EQ(first.filled.valid(), strategy != Strategy::kPipeline);
      EXPECT_EQ(executor.resident_weights().empty(), strategy == Strategy::kPipeline);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, MeterTest, ::testing::Values("mock", "cuda"),
                         [](const auto& test) { return test.param; });

/// Mock GPUs take turns, so their waits mean nothing.
class GpuMeterTest : public MeterTest {};

TEST_P(GpuMeterTest, ASlowLinkIsCommunication) {
  recipe_.job.link.latency_seconds = 0.01;
  for (const Strategy strategy : {Strategy::kData, Strategy::kPipeline}) {
    with_executor(balanced(model_, strategy, 2), [&](Rank& rank, Executor& executor) {
      run_steps(executor, 0, 4);
      const TimeSpent before = executor.usage().mean();
      run_steps(executor, 4, 12);
      const TimeSpent after = executor.usage().mean();
      if (rank.index > 0) return;
      EXPECT_GT(after[Use::kCommunication] - before[Use::kCommunication],
                0.6 * (after.total() - before.total()));
    });
  }
}

INSTANTIATE_TEST_SUITE_P(cuda, GpuMeterTest, ::testing::Values("cuda"));

class MockMeterTest : public MeterTest {};

TEST_P(MockMeterTest, TheHostMayDawdleWhileTheDeviceHasWork) {
  with_executor(single_plan(model_), [&](Rank&, Executor& executor) {
    run_steps(executor, 0, 2);
    executor.turn_to(Use::kData);
    std::this_thread::sleep_for(10ms);
    run_steps(executor, 2, 2);
    EXPECT_EQ(executor.usage().mean()[Use::kData], 0);
  });
}

TEST_P(MockMeterTest, MostUpdatesCostOneEvent) {
  with_executor(balanced(model_, Strategy::kData, 2), [&](Rank& rank, Executor& executor) {
    const auto& gpu = dynamic_cast<MockGpu&>(rank.device);
    run_steps(executor, 0, 70);
    const int before = gpu.timed_records;
    run_steps(executor, 70, 50);
    EXPECT_EQ(gpu.timed_records - before, 50);
    executor.take_totals();
  });
}

INSTANTIATE_TEST_SUITE_P(Devices, MockMeterTest, ::testing::Values("mock"));

TEST(Audit, TellsAPipelinesBubbleFromItsLink) {
  const Model model(small_config("tutorial"));
  const Plan plan = balanced_plan(model, kLimits, Strategy::kPipeline, 2, 4, Schedule::kGPipe);
  const Program program = compile(plan, model, count_operations(model, kLimits));
  // A pass takes a second, so with instant links an update takes 2 x (4 + 1) of them.
  for (const double waiting : {2.0, 7.0}) {
    std::vector<Meter::Reading> readings;
    for (const RankProgram& rank : program.ranks) {
      Meter::Reading reading{.updates = 1};
      bool waited = false;
      for (const Action& action : rank.actions) {
        const bool waits = action.kind == Action::Kind::kWait && !std::exchange(waited, true);
        reading.action_seconds.push_back(waits ? waiting : action.micro_batch != kNone ? 1 : 0);
      }
      readings.push_back(reading_from(to_bytes(reading)));
    }
    for (const RankUsage& rank : audit(program, model, readings)) {
      EXPECT_EQ(rank.spent[Use::kCompute], 8);
      EXPECT_EQ(rank.spent[Use::kPipelineIdle], 2);
      EXPECT_EQ(rank.spent[Use::kCommunication], waiting - 2);
    }
  }
}

}  // namespace
}  // namespace baton::parallel::fixtures
