#include "parallel/plan/checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <stdexcept>

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

/// How far a transfer has come on one rank.
enum class Phase : std::uint8_t { kAhead, kRunning, kDone };

/// Follows the actions of one rank.
class RankChecker {
 public:
  RankChecker(const Program& program, const Model& model, int rank)
      : program_(program),
        model_(model),
        rank_(rank),
        own_(program.ranks[rank]),
        slots_(own_.slots, kNone),
        buckets_(program.buckets.size()) {
    const auto phase = [](bool needed) { return needed ? Phase::kAhead : Phase::kDone; };
    const Phase before = phase(own_.blocks.begin > 0);
    const Phase after = phase(own_.blocks.end < model.block_count());
    for (const int m : own_.micro_batches) {
      micro_batches_[m] = {before, after, after, before, own_.blocks.end, own_.blocks.end};
    }
    for (std::size_t b = 0; b < buckets_.size(); ++b) {
      const Bucket& bucket = program.buckets[b];
      if (!bucket.held_by(rank)) continue;
      buckets_[b] = {phase(bucket.exchanged()), phase(bucket.sharded),
                     !bucket.half && !bucket.sharded, !bucket.half};
    }
    norm_sum_ = phase(program.shares_norm());
  }

  void run() {
    for (const Action& action : own_.actions) {
      action_ = &action;
      follow(action);
    }
    action_ = nullptr;
    require(updated_, "there is no update");
    for (const auto& entry : micro_batches_) {
      require(entry.second.finished(own_.blocks), "a micro-batch is unfinished");
    }
    for (const BucketState& bucket : buckets_) {
      require(bucket.gather == Phase::kDone, "updated weights have not been gathered");
    }
  }

 private:
  struct MicroBatch {
    Phase values_in, values_out, gradients_in, gradients_out;
    int inputs_from, weights_from;  // The backward passes have done the blocks from these on.
    bool forwarded = false;
    int slot = kNone;

    bool finished(BlockRange blocks) const {
      return weights_from == blocks.begin && gradients_out == Phase::kDone;
    }
  };

  struct BucketState {
    Phase sum = Phase::kDone;
    Phase gather = Phase::kDone;
    bool packed = true;
    bool unpacked = true;
  };

  void require(bool condition, const char* problem) const {
    if (condition) return;
    throw std::logic_error(fmt::format(
        "rank {}, at {}: {}", rank_, action_ ? describe(*action_, program_) : "its end", problem));
  }

  void follow(const Action& action) {
    if (!action.computes()) {
      follow_transfer(action, program_.transfers.at(action.transfer));
    } else if (action.kind == Kind::kPack) {
      require(complete(action.bucket), "the gradients are not complete");
      require(!buckets_[action.bucket].packed, "there is nothing to pack");
      buckets_[action.bucket].packed = true;
    } else if (action.kind == Kind::kUnpack) {
      require(buckets_.at(action.bucket).sum == Phase::kDone, "the sum has not arrived");
      require(!buckets_[action.bucket].unpacked, "there is nothing to unpack");
      buckets_[action.bucket].unpacked = true;
    } else if (action.kind == Kind::kNorm) {
      follow_norm();
    } else if (action.kind == Kind::kUpdate) {
      require(normed_ && norm_sum_ == Phase::kDone, "the norm is not known");
      require(!updated_, "there are two updates");
      updated_ = true;
    } else {
      follow_pass(action, enter(action.micro_batch, action.slot));
    }
  }

  MicroBatch& own_micro_batch(int index) {
    require(micro_batches_.contains(index), "the micro-batch belongs to another rank");
    return micro_batches_[index];
  }

  /// The micro-batch, which takes the slot if it has none yet.
  MicroBatch& enter(int index, int slot) {
    MicroBatch& batch = own_micro_batch(index);
    require(slot >= 0 && slot < own_.slots, "there is no such slot");
    if (batch.slot == kNone) {
      require(slots_[slot] == kNone || micro_batches_[slots_[slot]].finished(own_.blocks),
              "the slot is still in use");
      slots_[slot] = index;
      batch.slot = slot;
    }
    require(slots_[slot] == index, "the micro-batch is not in this slot");
    return batch;
  }

  void follow_pass(const Action& action, MicroBatch& batch) {
    const BlockRange blocks = action.blocks;
    if (action.kind == Kind::kForward) {
      require(batch.values_in == Phase::kDone, "the values have not arrived");
      require(!batch.forwarded && blocks == own_.blocks, "the blocks are out of order");
      batch.forwarded = true;
      return;
    }
    require(own_.blocks.begin <= blocks.begin && blocks.begin < blocks.end,
            "the blocks lie outside the stage");
    if (action.kind != Kind::kBackwardWeights) {
      require(batch.forwarded, "the forward pass is missing");
      require(batch.gradients_in == Phase::kDone, "the gradients have not arrived");
      require(batch.values_out == Phase::kDone, "the values are still being sent");
      require(blocks.end == batch.inputs_from, "the blocks are out of order");
      batch.inputs_from = blocks.begin;
    }
    if (action.kind != Kind::kBackwardInput) {
      require(blocks.end == batch.weights_from && blocks.begin >= batch.inputs_from,
              "the blocks are out of order");
      batch.weights_from = blocks.begin;
    }
  }

  bool weights_done_from(int block) const {
    return std::all_of(micro_batches_.begin(), micro_batches_.end(),
                       [&](const auto& entry) { return entry.second.weights_from <= block; });
  }

  bool complete(int bucket) const {
    return weights_done_from(program_.buckets.at(bucket).first_user(model_, own_.blocks));
  }

  void follow_norm() {
    require(weights_done_from(own_.blocks.begin), "the gradients are not complete");
    for (const BucketState& bucket : buckets_) {
      require(bucket.sum == Phase::kDone && bucket.unpacked, "a sum has not arrived");
    }
    require(!normed_, "there are two norms");
    normed_ = true;
  }

  /// The phase that a transfer moves on, and whether the rank is ready to start it.
  std::pair<Phase*, bool> state_of(const PlannedTransfer& transfer) {
    if (transfer.kind == TransferKind::kNorm) return {&norm_sum_, normed_};
    if (!transfer.crosses_cut()) {
      BucketState& bucket = buckets_.at(transfer.bucket);
      if (transfer.kind == TransferKind::kGather) return {&bucket.gather, updated_};
      return {&bucket.sum, complete(transfer.bucket) && bucket.packed};
    }
    MicroBatch& batch = own_micro_batch(transfer.micro_batch);
    const bool receives = transfer.received_by(rank_);
    const bool values = transfer.kind == TransferKind::kValues;
    require(transfer.cut == (values == receives ? own_.blocks.begin : own_.blocks.end),
            "the cut is not this stage's");
    if (values && receives) return {&batch.values_in, true};
    if (values) return {&batch.values_out, batch.forwarded};
    if (receives) return {&batch.gradients_in, batch.forwarded};
    return {&batch.gradients_out, batch.inputs_from == own_.blocks.begin};
  }

  void follow_transfer(const Action& action, const PlannedTransfer& transfer) {
    require(std::count(transfer.ranks.begin(), transfer.ranks.end(), rank_) == 1,
            "the transfer belongs to other ranks");
    const auto [phase, ready] = state_of(transfer);
    if (action.kind == Kind::kWait) {
      require(*phase == Phase::kRunning, "the transfer is not running");
      *phase = Phase::kDone;
      return;
    }
    require(*phase == Phase::kAhead, "the transfer has been started before");
    require(ready, "the data is not ready");
    if (transfer.crosses_cut()) enter(transfer.micro_batch, action.slot);
    *phase = Phase::kRunning;
  }

  const Program& program_;
  const Model& model_;
  int rank_;
  const RankProgram& own_;
  const Action* action_ = nullptr;
  std::map<int, MicroBatch> micro_batches_;
  std::vector<int> slots_;  // The micro-batch that each was last given to.
  std::vector<BucketState> buckets_;
  Phase norm_sum_ = Phase::kDone;
  bool normed_ = false;
  bool updated_ = false;
};

/// Runs all ranks together. A transfer happens when it is the oldest open one on all its ranks.
class Rendezvous {
 public:
  explicit Rendezvous(const Program& program)
      : program_(program),
        next_(program.ranks.size()),
        open_(program.ranks.size()),
        done_(program.transfers.size()) {}

  void run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (std::size_t rank = 0; rank < next_.size(); ++rank) {
        while (act(rank) || transfer(rank)) moved = true;
      }
    }
    std::string stuck;
    for (std::size_t rank = 0; rank < next_.size(); ++rank) {
      const std::vector<Action>& actions = program_.ranks[rank].actions;
      if (next_[rank] == actions.size()) continue;
      stuck += fmt::format("; rank {} at {}", rank, describe(actions[next_[rank]], program_));
    }
    if (!stuck.empty()) throw std::logic_error("the ranks deadlock" + stuck);
  }

 private:
  bool act(std::size_t rank) {
    const std::vector<Action>& actions = program_.ranks[rank].actions;
    if (next_[rank] == actions.size()) return false;
    const Action& action = actions[next_[rank]];
    if (action.kind == Kind::kWait && !done_[action.transfer]) return false;
    if (action.kind == Kind::kStart) open_[rank].push_back(action.transfer);
    ++next_[rank];
    return true;
  }

  bool transfer(std::size_t rank) {
    if (open_[rank].empty()) return false;
    const int index = open_[rank].front();
    const std::vector<int>& members = program_.transfers[index].ranks;
    for (const int member : members) {
      if (open_.at(member).empty() || open_[member].front() != index) return false;
    }
    for (const int member : members) open_[member].pop_front();
    done_[index] = true;
    return true;
  }

  const Program& program_;
  std::vector<std::size_t> next_;
  std::vector<std::deque<int>> open_;
  std::vector<bool> done_;
};

}  // namespace

void check(const Program& program, const Model& model) {
  for (int rank = 0; rank < std::ssize(program.ranks); ++rank) {
    RankChecker(program, model, rank).run();
  }
  Rendezvous(program).run();
}

}  // namespace baton::parallel
