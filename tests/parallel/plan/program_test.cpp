#include "parallel/plan/program.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "parallel/plan/checker.h"
#include "tests/parallel/training.h"

namespace baton::parallel::fixtures {
namespace {

using ::testing::HasSubstr;

class ProgramTest : public ::testing::Test {
 protected:
  Program compiled(const Plan& plan) const {
    return compile(plan, model_, Costs(model_.block_count(), {1, 1, 1}));
  }

  static Plan pipeline(Schedule schedule, int micro_batches) {
    return {{{{0, 2}}, {{2, 4}}, {{4, 7}}}, micro_batches, schedule};
  }

  /// Such as "F0 F1 B0 B1".
  static std::string passes(const RankProgram& rank) {
    std::string text;
    for (const Action& action : rank.actions) {
      if (action.micro_batch == kNone) continue;
      text += (text.empty() ? "" : " ") + std::string(1, "FBIW"[static_cast<int>(action.kind)]) +
              std::to_string(action.micro_batch);
    }
    return text;
  }

  /// The first action of a rank whose description begins with these words.
  static auto find(Program& program, int rank, const std::string& words) {
    std::vector<Action>& actions = program.ranks[rank].actions;
    const auto found = std::find_if(actions.begin(), actions.end(), [&](const Action& action) {
      return describe(action, program).starts_with(words);
    });
    if (found == actions.end()) throw std::out_of_range("no action is " + words);
    return found;
  }

  /// What the checker says.
  std::string complaint(const Program& program) const {
    try {
      check(program, model_);
    } catch (const std::logic_error& error) {
      return error.what();
    }
    return "";
  }

  const Model model_{small_config("tutorial")};
};

TEST_F(ProgramTest, AccumulationOnOneRankNeedsOneSlotAndNoTransfer) {
  for (const Schedule schedule : kSchedules) {
    Plan plan = single_plan(model_, 2);
    plan.schedule = schedule;
    plan.half_exchange = plan.sharded_update = true;
    EXPECT_EQ(describe(compiled(plan)), R"(rank 0
  forward 0-6 of micro-batch 0 in slot 0
  backward 0-6 of micro-batch 0 in slot 0
  forward 0-6 of micro-batch 1 in slot 0
  backward 0-6 of micro-batch 1 in slot 0
  norm
  update
)");
  }
}

TEST_F(ProgramTest, BucketsTravelDuringTheLastBackwardPass) {
  const Program program =
      compiled({.stages = {{model_.all_blocks(), 2}}, .micro_batches = 4, .bucket_bytes = 16000});
  EXPECT_THAT(describe(program), HasSubstr(R"(rank 1
  forward 0-6 of micro-batch 1 in slot 0
  backward 0-6 of micro-batch 1 in slot 0
  forward 0-6 of micro-batch 3 in slot 0
  backward 4-6 of micro-batch 3 in slot 0
  start sum of bucket 0 (0, 1)
  backward 3-3 of micro-batch 3 in slot 0
  start sum of bucket 1 (0, 1)
  backward 1-2 of micro-batch 3 in slot 0
  start sum of bucket 2 (0, 1)
  backward 0-0 of micro-batch 3 in slot 0
  start sum of bucket 3 (0, 1)
  wait for sum of bucket 0 (0, 1)
  wait for sum of bucket 1 (0, 1)
  wait for sum of bucket 2 (0, 1)
  wait for sum of bucket 3 (0, 1)
  norm
  update
)"));
}

TEST_F(ProgramTest, SchedulesOrderTheirPassesAsPublished) {
  const Program gpipe = compiled(pipeline(Schedule::kGPipe, 4));
  EXPECT_EQ(passes(gpipe.ranks[2]), "F0 F1 F2 F3 B0 B1 B2 B3");
  const Program steady = compiled(pipeline(Schedule::k1F1B, 4));
  EXPECT_EQ(passes(steady.ranks[0]), "F0 F1 F2 B0 F3 B1 B2 B3");
  EXPECT_EQ(passes(steady.ranks[1]), "F0 F1 B0 F2 B1 F3 B2 B3");
  EXPECT_EQ(passes(steady.ranks[2]), "F0 B0 F1 B1 F2 B2 F3 B3");
  const Program deferred = compiled(pipeline(Schedule::kDeferred, 4));
  EXPECT_EQ(passes(deferred.ranks[0]), "F0 F1 F2 B0 F3 B1 B2 B3");
  EXPECT_EQ(passes(deferred.ranks[1]), "F0 F1 I0 F2 I1 W0 F3 I2 W1 I3 W2 W3");
  EXPECT_EQ(passes(deferred.ranks[2]), "F0 I0 F1 I1 F2 I2 W0 F3 I3 W1 W2 W3");
}

TEST_F(ProgramTest, WarmUpFeedsEveryLaterReplica) {
  const Program program = compiled({.stages = {{{0, 6}, 1}, {{6, 7}, 3}}, .micro_batches = 6});
  EXPECT_EQ(passes(program.ranks[0]), "F0 F1 F2 F3 B0 F4 B1 F5 B2 B3 B4 B5");
  EXPECT_EQ(passes(program.ranks[2]), "F1 B1 F4 B4");
}

TEST_F(ProgramTest, OnlyGPipeNeedsASlotForEachMicroBatch) {
  for (const RankProgram& rank : compiled(pipeline(Schedule::kGPipe, 32)).ranks) {
    EXPECT_EQ(rank.slots, 32);
  }
  for (const Schedule schedule : {Schedule::k1F1B, Schedule::kDeferred}) {
    const Program program = compiled(pipeline(schedule, 32));
    EXPECT_EQ(program.ranks[0].slots, 3);
    // One more is being received into, and one is being sent from.
    for (const RankProgram& rank : program.ranks) EXPECT_LE(rank.slots, 3 + 2);
  }
}

TEST_F(ProgramTest, AReceiveRunsBesideTheComputeBeforeIt) {
  Program program = compiled(pipeline(Schedule::k1F1B, 8));
  const auto start = find(program, 2, "start values of micro-batch 4");
  const auto wait = find(program, 2, "wait for values of micro-batch 4");
  EXPECT_TRUE(std::any_of(start, wait, std::mem_fn(&Action::computes)));
  EXPECT_EQ(wait + 1, find(program, 2, "forward 4-6 of micro-batch 4"));
}

TEST_F(ProgramTest, RandomPlansPassTheCheckerWhateverTheCosts) {
  std::mt19937 random(2);
  for (const std::string& preset : kPresets) {
    ModelConfig config = small_config(preset);
    config.share_vocabulary = preset != "tutorial";
    config.target_vocabulary = config.source_vocabulary;
    const Model model(config);
    for (int i = 0; i < 500; ++i) {
      Plan plan = i % 20 < 19 ? random_plan(model, 16, random) : random_wavefront(model, 8, random);
      plan.half_exchange = i % 2 == 0;
      // Few distinct costs, zero among them, make for many ties.
      const auto cost = [&] { return static_cast<double>(random() % (1 + i % 7)); };
      Costs costs(model.block_count());
      for (BlockCost& block : costs) block = {cost(), cost(), cost()};
      ASSERT_NO_THROW(check(compile(plan, model, costs), model)) << to_json(plan, model);
    }
  }
}

TEST_F(ProgramTest, RefusesCostsThatDoNotFit) {
  EXPECT_THROW(compile(single_plan(model_), model_, Costs(3)), std::invalid_argument);
  EXPECT_THROW(compile(single_plan(model_), model_, Costs(7, {1, -1, 1})), std::invalid_argument);
}

TEST_F(ProgramTest, CheckerMissesNoLostOrRepeatedAction) {
  const Plan chain{.stages = {{{0, 2}, 1}, {{2, 5}, 2}, {{5, 7}, 1}},
                   .micro_batches = 6,
                   .schedule = Schedule::kDeferred,
                   .half_exchange = true,
                   .sharded_update = true};
  for (const Program& good : {compiled(chain), compiled(dealt_plan(model_, 3, 2, 2))}) {
    ASSERT_EQ(complaint(good), "");
    for (std::size_t rank = 0; rank < good.ranks.size(); ++rank) {
      for (std::size_t i = 0; i < good.ranks[rank].actions.size(); ++i) {
        const Action action = good.ranks[rank].actions[i];
        Program broken = good;
        std::vector<Action>& actions = broken.ranks[rank].actions;
        actions.erase(actions.begin() + i);
        EXPECT_NE(complaint(broken), "") << "without " << describe(action, good);
        actions.insert(actions.begin() + i, 2, action);
        EXPECT_NE(complaint(broken), "") << "with two of " << describe(action, good);
      }
    }
  }
}

TEST_F(ProgramTest, AWaveSendsEachSliceOnBeforeItComputesTheNext) {
  Program program = compiled(dealt_plan(model_, 2, 3, 1));
  EXPECT_LT(find(program, 1, "start values of block 1, slice 0 of micro-batch 0 (1 to 0)"),
            find(program, 1, "forward 1-1, slice 1"));
  EXPECT_LT(find(program, 0, "start gradients of block 1, slice 2 of micro-batch 0 (0 to 1)"),
            find(program, 0, "backward-input 2-2, slice 1"));

  std::iter_swap(find(program, 0, "wait for values of block 1, slice 1"),
                 find(program, 0, "forward 2-2, slice 1"));
  EXPECT_THAT(complaint(program), HasSubstr("the values have not arrived"));
}

TEST_F(ProgramTest, AWavesValuesGoStraightToTheirReaders) {
  // The first encoder layer's last state skips ranks 2 and 3 on its way to the decoder's.
  for (const PlannedTransfer& transfer : compiled(dealt_plan(model_, 7, 2, 1)).transfers) {
    if (transfer.kind != TransferKind::kValues) continue;
    EXPECT_EQ(transfer.ranks.front(), transfer.producer);
    EXPECT_THAT(transfer.values,
                ::testing::IsSubsetOf(model_.block(transfer.ranks.back()).reads()));
  }
}

TEST(Relay, SendsTheContextsOutOfTheirRankOnce) {
  const Model model(small_config("gnmt"));
  const auto senders_of_contexts = [&](bool relay) {
    Plan plan = dealt_plan(model, model.block_count(), 2, 1);
    plan.relay = relay;
    const Program program = compile(plan, model, Costs(model.block_count(), {1, 1, 1}));
    check(program, model);
    std::multiset<std::string> senders;
    for (const PlannedTransfer& transfer : program.transfers) {
      if (transfer.kind != TransferKind::kValues || transfer.slice != 0) continue;
      for (const ValueId id : transfer.values) {
        if (model.parts().values[id].name != "attention/contexts") continue;
        senders.insert(model.block(transfer.ranks.front()).name());
      }
    }
    return senders;
  };
  EXPECT_EQ(senders_of_contexts(false).count("decoder/attention"), 3);
  EXPECT_THAT(senders_of_contexts(true),
              ::testing::ElementsAre("decoder/attention", "decoder/layer2", "decoder/layer3"));
}

TEST(Relay, RandomWavefrontsPassTheChecker) {
  std::mt19937 random(3);
  const Model model(small_config("gnmt"));
  for (int i = 0; i < 200; ++i) {
    Plan plan = random_wavefront(model, 8, random);
    plan.relay = true;
    ASSERT_NO_THROW(check(compile(plan, model, Costs(model.block_count(), {1, 1, 1})), model))
        << to_json(plan, model);
  }
}

TEST_F(ProgramTest, ABusyLinkTakesTheUrgentTransferFirst) {
  // The target's embedding is ready at once, but its reader has to wait for the whole encoder.
  Plan plan{.stages = {{BlockSet::of({0, 1, 3})}, {BlockSet::of({2, 4, 5, 6})}},
            .schedule = Schedule::kDeferred,
            .time_slices = 4,
            .timing = {.passes = {7, {1, 1, 1}}, .sequence = 4}};
  plan.timing.passes[3] = {0, 0, 0};
  Program program = compiled(plan);
  ASSERT_EQ(complaint(program), "");
  EXPECT_LT(find(program, 0, "start values of block 1, slice 3"),
            find(program, 0, "start values of block 3, slice 3"));
}

TEST_F(ProgramTest, AWaveDoesNotStopForSlicesThatHaveArrived) {
  // The first layer has sent all its slices while the second is still at its first.
  Plan plan{.stages = {{{0, 2}}, {{2, 7}}},
            .schedule = Schedule::kDeferred,
            .time_slices = 4,
            .timing = {.passes = {7, {1, 1, 1}}}};
  plan.timing.passes[2][0] = 40;
  Program program = compiled(plan);
  ASSERT_EQ(complaint(program), "");
  EXPECT_TRUE(std::all_of(find(program, 1, "forward 2-2, slice 1"),
                          find(program, 1, "forward 2-2, slice 3"),
                          std::mem_fn(&Action::computes)));
}

TEST_F(ProgramTest, AWavesMemoryDoesNotGrowWithItsMicroBatches) {
  Plan plan = dealt_plan(model_, 2, 2, 1);
  plan.micro_batches = 24;
  for (const RankProgram& rank : compiled(plan).ranks) EXPECT_LE(rank.slots, 2 + 1);
}

TEST_F(ProgramTest, CheckerFindsTransfersThatCross) {
  // Each rank's own list stays sound, but both now start with a send that the other has not met.
  Program program = compiled({.stages = {{{0, 3}}, {{3, 7}}}, .micro_batches = 2});
  const auto receive = find(program, 1, "start values of micro-batch 1");
  std::rotate(receive, receive + 1, find(program, 1, "start gradients of micro-batch 0") + 1);
  EXPECT_THAT(complaint(program), HasSubstr("deadlock; rank 0 at wait for"));
}

TEST_F(ProgramTest, CheckerFindsCollectivesInDifferentOrders) {
  Program program = compiled({.stages = {{model_.all_blocks(), 2}}, .micro_batches = 2});
  const auto first = find(program, 1, "start sum of bucket 0");
  std::rotate(first, first + 1, find(program, 1, "wait for"));
  EXPECT_THAT(complaint(program), HasSubstr("deadlock"));
}

TEST_F(ProgramTest, CheckerFindsASlotReusedTooSoon) {
  Program program = compiled(pipeline(Schedule::k1F1B, 8));
  for (Action& action : program.ranks[0].actions) action.slot = std::min(action.slot, 1);
  EXPECT_THAT(complaint(program), HasSubstr("micro-batch 2 in slot 1: the slot is still in use"));

  program = compiled(pipeline(Schedule::k1F1B, 8));
  const auto sent = find(program, 2, "wait for gradients of micro-batch 0");
  std::rotate(sent, sent + 1, program.ranks[2].actions.end());
  EXPECT_THAT(complaint(program), HasSubstr("the slot is still in use"));
}

TEST_F(ProgramTest, CheckerFindsDataUsedTooSoon) {
  Program program = compiled(pipeline(Schedule::k1F1B, 4));
  std::iter_swap(find(program, 1, "wait for values of micro-batch 0 (0"),
                 find(program, 1, "forward"));
  EXPECT_THAT(complaint(program), HasSubstr("the values have not arrived"));

  program = compiled({.stages = {{model_.all_blocks(), 2}}, .micro_batches = 2});
  std::iter_swap(find(program, 0, "backward"), find(program, 0, "start sum"));
  EXPECT_THAT(complaint(program), HasSubstr("the data is not ready"));
}

}  // namespace
}  // namespace baton::parallel::fixtures
