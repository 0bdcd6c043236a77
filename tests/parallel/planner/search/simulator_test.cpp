// The simulator, on programs whose time can be worked out by hand.

#include "parallel/planner/search/simulator.h"

#include <gtest/gtest.h>

#include "parallel/planner/search/pass_times.h"
#include "tests/parallel/training.h"

namespace baton::parallel {
namespace {

using Kind = Action::Kind;
using namespace fixtures;

Topology one_machine(int ranks, Queueing queueing = Queueing::kOneAtATime) {
  return {.machines = std::vector<int>(ranks), .queueing = queueing};
}

/// Programs written action by action.
class Script {
 public:
  explicit Script(int ranks) {
    program_.ranks.resize(ranks);
    durations_.actions.resize(ranks);
  }

  int send(int from, int to, double seconds) {
    return add({TransferKind::kValues, {from, to}}, seconds);
  }
  int sum(const Group& group, double seconds) {
    return add({TransferKind::kReduce, group}, seconds);
  }

  void compute(int rank, double seconds) { act(rank, {Kind::kForward}, seconds); }
  /// These two are for all of the transfer's ranks.
  void start(int transfer) { for_members(Kind::kStart, transfer); }
  void wait(int transfer) { for_members(Kind::kWait, transfer); }
  void act(int rank, const Action& action, double seconds = 0) {
    program_.ranks[rank].actions.push_back(action);
    durations_.actions[rank].push_back(seconds);
  }

  double seconds(const Topology& topology) const {
    return simulate(program_, durations_, topology).step_seconds;
  }

 private:
  int add(const PlannedTransfer& transfer, double seconds) {
    program_.transfers.push_back(transfer);
    durations_.transfers.push_back(seconds);
    return static_cast<int>(program_.transfers.size()) - 1;
  }
  void for_members(Kind kind, int transfer) {
    for (const int rank : program_.transfers[transfer].ranks) {
      act(rank, {.kind = kind, .transfer = transfer});
    }
  }

  Program program_;
  Durations durations_;
};

Script sum_beside_compute(double sum_seconds) {
  Script script(2);
  const int sum = script.sum({0, 1}, sum_seconds);
  script.compute(0, 1);
  script.compute(1, 2);
  script.start(sum);
  script.compute(0, 4);
  script.compute(1, 3);
  script.wait(sum);
  return script;
}

TEST(Simulator, HidesATransferBehindComputeOnceAllRanksHaveStartedIt) {
  EXPECT_DOUBLE_EQ(sum_beside_compute(3).seconds(one_machine(2)), 5);
  EXPECT_DOUBLE_EQ(sum_beside_compute(7).seconds(one_machine(2)), 2 + 7);
}

TEST(Simulator, SlowsWhatRunsAtOnce) {
  Topology dragging = one_machine(2);
  dragging.drag = 0.5;
  EXPECT_DOUBLE_EQ(sum_beside_compute(3).seconds(dragging), 2 + 3 * 1.5);

  Topology crowded = one_machine(2);
  crowded.crowding = {{1, 0}, {2, 1}};
  Script script(2);
  script.compute(0, 1);
  script.compute(1, 3);
  const int barrier = script.sum({0, 1}, 0);
  script.start(barrier);
  script.wait(barrier);
  EXPECT_DOUBLE_EQ(script.seconds(crowded), 1 * 2 + 2);
}

TEST(Simulator, QueuesTransfersAsTheCommunicatorDoes) {
  Script both_ways(2);
  const int there = both_ways.send(0, 1, 3);
  const int back = both_ways.send(1, 0, 2);
  for (const int transfer : {there, back}) both_ways.start(transfer);
  for (const int transfer : {there, back}) both_ways.wait(transfer);
  EXPECT_DOUBLE_EQ(both_ways.seconds(one_machine(2)), 5);
  EXPECT_DOUBLE_EQ(both_ways.seconds(one_machine(2, Queueing::kEachWayInOrder)), 3);

  // Rank 0 expects the late message first.
  Script late(3);
  const int first = late.send(1, 0, 1);
  const int second = late.send(2, 0, 2);
  const int barrier = late.sum({0, 1, 2}, 0);
  late.compute(1, 4);
  for (const int transfer : {first, second}) late.start(transfer);
  for (const int transfer : {first, second}) late.wait(transfer);
  late.start(barrier);
  late.wait(barrier);
  EXPECT_DOUBLE_EQ(late.seconds(one_machine(3, Queueing::kEachWayInOrder)), 4 + 1 + 2);
  EXPECT_DOUBLE_EQ(late.seconds(one_machine(3, Queueing::kEachWay)), 4 + 1);
}

TEST(Simulator, SharesAMachinesNetworkPorts) {
  Script script(4);
  for (const int transfer : {script.send(0, 2, 3), script.send(1, 3, 3)}) {
    script.start(transfer);
    script.wait(transfer);
  }
  EXPECT_DOUBLE_EQ(script.seconds({.machines = {0, 0, 1, 1}, .ports = 1}), 6);
  EXPECT_DOUBLE_EQ(script.seconds({.machines = {0, 0, 1, 1}, .ports = 2}), 3);
  EXPECT_DOUBLE_EQ(script.seconds({.machines = {0, 1, 0, 1}, .ports = 1}), 3);
}

TEST(Simulator, IsNoQuickerThanTheHost) {
  Topology topology = one_machine(2);
  topology.host_seconds = 20;
  EXPECT_DOUBLE_EQ(sum_beside_compute(3).seconds(topology), 20);
}

TEST(Simulator, RefusesRanksThatWaitForEachOther) {
  Script script(2);
  const std::array transfers{script.send(0, 1, 1), script.send(1, 0, 1)};
  for (const int rank : {0, 1}) {
    for (const int transfer : {transfers[rank], transfers[1 - rank]}) {
      script.act(rank, {.kind = Kind::kStart, .transfer = transfer});
      script.act(rank, {.kind = Kind::kWait, .transfer = transfer});
    }
  }
  EXPECT_THROW(script.seconds(one_machine(2)), std::logic_error);
}

/// Every pass over a stage takes a second, and so a whole backward pass takes two.
double unit_step(const Plan& plan, const Model& model, Queueing queueing) {
  const Program program = compile(plan, model, count_operations(model, kLimits));
  Durations durations{.transfers = std::vector<double>(program.transfers.size())};
  for (const RankProgram& rank : program.ranks) {
    std::vector<double>& seconds = durations.actions.emplace_back();
    for (const Action& action : rank.actions) {
      const double share =
          1.0 * (action.blocks.end - action.blocks.begin) / rank.blocks.list().size();
      seconds.push_back(action.kind == Kind::kBackward ? 2 * share : share);
    }
  }
  return simulate(program, durations, one_machine(plan.ranks(), queueing)).step_seconds;
}

TEST(Simulator, GivesAPipelineItsKnownBubble) {
  const Model model(small_config("tutorial"));
  Plan plan{.stages = {{{0, 2}}, {{2, 5}}, {{5, 7}}}, .micro_batches = 6};
  for (const Schedule schedule : {Schedule::kGPipe, Schedule::k1F1B}) {
    plan.schedule = schedule;
    EXPECT_NEAR(unit_step(plan, model, Queueing::kEachWay), (6 + 2) * 3, 1e-9);
  }
  // Weight gradients fill the gaps, which leaves F + I - W of each stage's F + I + W.
  plan.schedule = Schedule::kDeferred;
  EXPECT_NEAR(unit_step(plan, model, Queueing::kEachWay), 6 * 3 + 2 * 1, 1e-9);
}

TEST(Simulator, PlaysAnyCompiledPlanToItsEnd) {
  std::mt19937 random(5);
  for (const std::string& preset : kPresets) {
    const Model model(small_config(preset));
    for (int i = 0; i < 30; ++i) {
      const Plan plan = random_plan(model, 6, random);
      SCOPED_TRACE(describe(plan, model));
      const double free = unit_step(plan, model, Queueing::kEachWay);
      EXPECT_GE(free + 1e-9, 3.0 * plan.micro_batches / plan.stages[0].replicas);
      EXPECT_GE(unit_step(plan, model, Queueing::kOneAtATime) + 1e-9, free);
    }
  }
}

TEST(Topology, FollowsItsCurvesAndARingsRule) {
  const Curve curve{{100, 1}, {200, 3}};
  EXPECT_DOUBLE_EQ(value_at(curve, 10), 1);
  EXPECT_DOUBLE_EQ(value_at(curve, 150), 2);
  EXPECT_DOUBLE_EQ(value_at(curve, 400), 7);

  const Curve a_byte_a_second{{0, 0}, {1, 1}};
  const Curve slow{{0, 0}, {1, 10}};
  Topology topology{.machines = {0, 0, 0, 0, 1, 1, 1, 1},
                    .inner = {a_byte_a_second, {{2, a_byte_a_second}}},
                    .network = {slow, {{2, slow}}}};
  EXPECT_DOUBLE_EQ(topology.send_seconds(0, 3, 8), 8);
  EXPECT_DOUBLE_EQ(topology.send_seconds(3, 4, 8), 80);
  EXPECT_DOUBLE_EQ(topology.all_reduce_seconds({0, 1, 2, 3}, 8), 8 * 1.5);
  EXPECT_DOUBLE_EQ(topology.all_reduce_seconds({2, 3, 4, 5}, 8), 80 * 1.5);
  topology.ports = 4;
  EXPECT_DOUBLE_EQ(topology.all_reduce_seconds({2, 3, 4, 5}, 8), 40 * 1.5);
}

TEST(PassTimes, LearnHowFarIndependentBlocksOverlap) {
  // Blocks 1 and 2 are the encoder's two directions.
  const Model model(small_config("iwslt15"));
  SizeTimes times{Costs(model.block_count(), {1, 1, 1})};
  EXPECT_DOUBLE_EQ(PassTimes(model, times, 1).seconds(Kind::kForward, {0, 3}), 3);

  times.ranges = {{{0, 3}, {.forward = 2.25}}};
  const PassTimes passes(model, times, 1);
  EXPECT_DOUBLE_EQ(passes.seconds(Kind::kForward, {0, 3}), 2.25);
  EXPECT_DOUBLE_EQ(passes.seconds(Kind::kForward, {1, 3}), 1.25);
  EXPECT_DOUBLE_EQ(passes.seconds(Kind::kForward, {0, 2}), 2);
  EXPECT_DOUBLE_EQ(PassTimes(model, times, 2).seconds(Kind::kForward, {0, 2}), 4);
}

}  // namespace
}  // namespace baton::parallel
