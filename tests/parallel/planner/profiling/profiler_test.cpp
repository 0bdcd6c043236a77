// The profiler and the predictions that rest on it. Real times are only ever bounded from below.

#include "parallel/planner/profiling/profiler.h"

#include <gmock/gmock.h>

#include "layers/backend/devices.h"
#include "parallel/planner/hardware/card.h"
#include "parallel/planner/profiling/stage_benchmark.h"
#include "parallel/planner/profiling/trial.h"
#include "parallel/planner/search/predictor.h"
#include "tests/parallel/mock_gpu.h"
#include "tests/parallel/training.h"

namespace baton::parallel {
namespace {

using namespace fixtures;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Profiling : public ::testing::Test {
 protected:
  Profiling() {
    for (const int step : {0, 5}) batches_.emplace_back(Batch(model_.config(), step).pairs());
    workload_.batches = batches_;
  }

  Profile profile(Device& device, const std::vector<int>& counts, std::size_t memory = SIZE_MAX) {
    Profile made;
    profile_blocks(made, workload_, device, counts, {.memory = memory});
    return made;
  }

  void expect_complete(const Profile& made, std::size_t sizes) const {
    EXPECT_EQ(made.sizes.size(), sizes);
    EXPECT_GT(made.update, 0);
    for (const auto& size : made.sizes) {
      for (int b = 0; b < model_.block_count(); ++b) {
        if (model_.block(b).name().starts_with("embedding")) continue;
        EXPECT_GT(size.second.blocks.at(b).total(), 0) << model_.block(b).name();
      }
    }
  }

  Model model_{small_config("gnmt")};
  std::vector<SampleBatch> batches_;
  Workload workload_{model_, {.limits = kLimits}};
  std::unique_ptr<Device> cpu_ = make_cpu_device(1);
};

TEST_F(Profiling, TimesEachSizeOnceAndLeavesNothingAllocated) {
  Profile made = profile(*cpu_, {1, 2});
  expect_complete(made, 2);
  EXPECT_EQ(cpu_->allocated_bytes(), 0);
  const std::string before = to_json(made);
  EXPECT_FALSE(profile_blocks(made, workload_, *cpu_, {2}, {.memory = SIZE_MAX}));
  EXPECT_EQ(to_json(made), before);
  EXPECT_TRUE(profile_blocks(made, workload_, *cpu_, {2, 4}, {.memory = SIZE_MAX}));
  expect_complete(made, 3);
}

TEST_F(Profiling, TimesAModelThatDoesNotFitARangeAtATime) {
  const std::size_t half = stage_memory(workload_, *cpu_, model_.all_blocks(), 2).total() / 2;
  cpu_->limit_memory(half);
  EXPECT_GT(ranges_that_fit(workload_, *cpu_, half, 2).size(), 1);
  expect_complete(profile(*cpu_, {2}, half), 1);
  EXPECT_TRUE(profile(*cpu_, {2}, 100).sizes.empty());
}

TEST_F(Profiling, ReplaysGraphsWhereTheExecutorWould) {
  MockGpu gpu(make_cpu_device(1));
  EXPECT_EQ(profile(gpu, {2}).sizes.begin()->second.ranges.size(), 1);
  EXPECT_GT(gpu.launches, 3 * gpu.captures);
  EXPECT_GT(gpu.captures, 3 * model_.block_count());
  EXPECT_EQ(gpu.live_graphs, 0);

  MockGpu direct(make_cpu_device(1));
  workload_.options.graphs = false;
  profile(direct, {2});
  EXPECT_EQ(direct.captures, 0);
}

TEST_F(Profiling, cuda_TimesEveryBlock) {
  const GpuCensus gpus = find_gpus();
  if (gpus.count == 0) GTEST_SKIP() << "no GPU: " << gpus.why_none;
  const std::unique_ptr<Device> gpu = make_gpu_device({});
  gpu->bind();
  workload_.options.precision = gpu->info().working_types.front();
  expect_complete(profile(*gpu, {1, 2}), 2);
}

TEST_F(Profiling, FindsTheLatencyAndBandwidthOfALink) {
  const EmulatedLink link{.latency_seconds = 0.002, .bytes_per_second = 1e6};
  run_job({.ranks = 2, .threads = 1, .link = link}, [&](Rank& rank) {
    const Topology topology = profile_topology(rank, workload_, SIZE_MAX, 2);
    ASSERT_GE(topology.inner.send.size(), 2);
    for (const Curve& curve : {topology.inner.send, topology.inner.all_reduce.at(2)}) {
      for (const auto& [bytes, seconds] : curve) {
        EXPECT_GE(seconds, 0.99 * (link.latency_seconds + bytes / link.bytes_per_second));
      }
    }
    EXPECT_EQ(topology.queueing, Queueing::kEachWay);
    EXPECT_EQ(topology.crowding.size(), 2);
    require_agreement(rank, {{"the topology", to_json(Profile{.topology = topology})}});
  });
}

TEST_F(Profiling, PredictsTheMemoryThatTheExecutorTakes) {
  workload_.options.optimizer = Optimizer::kAdam;
  const Profile made = profile(*cpu_, {1});
  const Topology topology{.machines = std::vector<int>(4)};
  Predictor predictor(workload_, *cpu_, made, topology);
  std::mt19937 random(2);
  for (int i = 0; i < 25; ++i) {
    const Plan plan = random_plan(model_, 4, random);
    const std::size_t predicted = predictor.predict(plan).memory.total();
    run_job({.ranks = 4, .threads = 1, .transport = CommunicatorKind::kLocal}, [&](Rank& rank) {
      Executor executor(rank, model_, plan, workload_.options);
      const Measurement run = time_updates(rank, executor, workload_, {.rounds = 1, .steps = 1});
      EXPECT_EQ(run.memory_bytes, predicted) << describe(plan, model_);
      EXPECT_LE(rank.device.peak_bytes(), predicted);
    });
  }
}

TEST_F(Profiling, PredictsTheTimeThatTheExecutorTakesOnAModelledCard) {
  workload_.options.graphs = false;
  const Card card = known_cards().front().card;
  const std::unique_ptr<Device> device = make_modelled_device(card);
  const Profile made = profile(*device, {1, 3});
  const Topology alone;
  Predictor predictor(workload_, *device, made, alone);
  for (const int micro_batches : {1, 3}) {
    const Plan plan = single_plan(model_, micro_batches);
    run_job({.make_device = [&](int) { return make_modelled_device(card); }}, [&](Rank& rank) {
      Executor executor(rank, model_, plan, workload_.options);
      const auto start = rank.device.make_event(true);
      const auto end = rank.device.make_event(true);
      executor.stream().record(*start);
      for (const SampleBatch& batch : batches_) executor.step(batch.pairs(), 0, 0);
      executor.stream().record(*end);
      const double taken = end->seconds_since(*start) / 2;
      EXPECT_NEAR(predictor.predict(plan).step_seconds, taken, 0.01 * taken);
    });
  }
}

TEST_F(Profiling, PredictsNoOverlapOnThreePartitions) {
  workload_.options.graphs = false;
  const Profile made = profile(*make_modelled_device(known_cards().front().card), {1, 2, 3});
  Profile serial = made;
  for (auto& size : serial.sizes) size.second.ranges.clear();
  const Topology topology{.machines = std::vector<int>(3)};
  const auto seconds = [&](const Profile& times, bool partition, int ranks) {
    MockGpu gpu(make_cpu_device(1), partition);
    Predictor predictor(workload_, gpu, times, topology);
    return predictor.predict(balanced(model_, Strategy::kData, ranks)).step_seconds;
  };
  EXPECT_EQ(seconds(made, true, 2), seconds(made, false, 2));
  EXPECT_GT(seconds(made, true, 3), seconds(made, false, 3));
  EXPECT_EQ(seconds(made, true, 3), seconds(serial, false, 3));
}

TEST_F(Profiling, IsSavedAndReadBack) {
  MockGpu gpu(make_cpu_device(1));
  Profile made = profile(gpu, {1, 2});
  made.cores = 1;
  made.memory_bytes = 1 << 20;
  made.topology = Topology{.machines = {0, 1},
                           .network = {{{1, 2}}, {{2, {{3, 4}}}}},
                           .queueing = Queueing::kEachWay,
                           .drag = 0.25,
                           .crowding = {{2, 0.5}}};
  const std::string text = to_json(made);
  EXPECT_EQ(to_json(profile_from_json(text)), text);

  const auto expect_refusal = [&](const std::string& good, const std::string& bad,
                                  const std::string& cause) {
    std::string damaged = text;
    damaged.replace(damaged.find(good), good.size(), bad);
    EXPECT_THAT([&] { profile_from_json(damaged); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(cause)));
  };
  expect_refusal("\"format_version\":1", "\"format_version\":7", "format version 7");
  expect_refusal("\"blocks\":[[", "\"blocks\":[[-1,", "sizes[0].blocks[0][0]");
  expect_refusal("\"blocks\":[", "\"blocks\":[[1,1,1],", "as long as");
  expect_refusal("\"begin\":0", "\"begin\":99", "ranges[0].begin");
  expect_refusal("\"machines\":[0,1]", "\"machines\":[0,9]", "machines[1]");
  expect_refusal("\"sizes\"", "\"other\"", "\"sizes\" is missing");
}

TEST(Profile, DrawsStraightLinesThroughItsSizes) {
  Profile profile;
  const auto forward_at = [&](double size) { return profile.times_at(size).blocks[0].forward; };
  profile.sizes[8] = {{{.forward = 3}}};
  EXPECT_DOUBLE_EQ(forward_at(4), 3);
  EXPECT_DOUBLE_EQ(forward_at(16), 6);
  profile.sizes[16] = {{{.forward = 4}}};
  EXPECT_DOUBLE_EQ(forward_at(12), 3.5);
  EXPECT_DOUBLE_EQ(forward_at(48), 8);
}

TEST(TypicalBatches, StandForShortMiddlingAndLongOnes) {
  std::mt19937 random(1);
  std::vector<SampleBatch> sample;
  for (const int length : {9, 1, 30, 2, 20, 10, 3, 11, 40}) {
    sample.emplace_back(small_config("tutorial"), BatchLimits{2, length, length}, random);
  }
  std::vector<int> positions;
  for (const SampleBatch& batch : typical_batches(std::move(sample), 3)) {
    positions.push_back(batch.positions());
  }
  EXPECT_THAT(positions, ::testing::ElementsAre(2 * 2 + 1, 2 * 10 + 1, 2 * 30 + 1));
}

}  // namespace
}  // namespace baton::parallel
