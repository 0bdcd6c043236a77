#include "parallel/plan/checker.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <stdexcept>

#include "parallel/plan/data_flow.h"

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

/// How far a transfer has come on one rank.
enum class Phase : std::uint8_t { kAhead, kRunning, kDone, kAdded };

/// Follows the actions of one rank.
class RankChecker {
 public:
  /// `transfers` are those from or to the rank alone.
  RankChecker(const Program& program, const Model& model, int rank,
              const std::vector<int>& transfers)
      : program_(program),
        wiring_(model, program, rank),
        rank_(rank),
        own_(program.ranks[rank]),
        slots_(own_.slots, kNone),
        buckets_(program.buckets.size()) {
    for (const int m : own_.micro_batches) micro_batches_.emplace(m, MicroBatch{DataFlow(wiring_)});
    for (const int index : transfers) {
      const PlannedTransfer& transfer = program.transfers[index];
      refuse_if(own_micro_batch(transfer.micro_batch).flow.expect(transfer));
      phases_[index] = Phase::kAhead;
    }
    for (const auto& entry : micro_batches_) refuse_if(entry.second.flow.balanced());
    const auto phase = [](bool needed) { return needed ? Phase::kAhead : Phase::kDone; };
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
      require(entry.second.flow.finished(), "a micro-batch is unfinished");
    }
    for (const BucketState& bucket : buckets_) {
      require(bucket.gather == Phase::kDone, "updated weights have not been gathered");
    }
  }

 private:
  struct MicroBatch {
    DataFlow flow;
    int slot = kNone;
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

  void refuse_if(const char* problem) const { require(problem == nullptr, problem); }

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
    } else if (action.kind == Kind::kAddGradients) {
      follow_addition(action, program_.transfers.at(action.transfer));
    } else {
      refuse_if(enter(action.micro_batch, action.slot).flow.pass(action));
    }
  }

  MicroBatch& own_micro_batch(int index) {
    require(micro_batches_.contains(index), "the micro-batch belongs to another rank");
    return micro_batches_.at(index);
  }

  /// The micro-batch, which takes the slot if it has none yet.
  MicroBatch& enter(int index, int slot) {
    MicroBatch& batch = own_micro_batch(index);
    require(slot >= 0 && slot < own_.slots, "there is no such slot");
    if (batch.slot == kNone) {
      require(slots_[slot] == kNone || micro_batches_.at(slots_[slot]).flow.finished(),
              "the slot is still in use");
      slots_[slot] = index;
      batch.slot = slot;
    }
    require(slots_[slot] == index, "the micro-batch is not in this slot");
    return batch;
  }

  void follow_addition(const Action& action, const PlannedTransfer& transfer) {
    require(transfer.summed && transfer.received_by(rank_) &&
                transfer.micro_batch == action.micro_batch &&
                phases_[action.transfer] == Phase::kDone,
            "there is nothing to add");
    phases_[action.transfer] = Phase::kAdded;
    refuse_if(enter(action.micro_batch, action.slot).flow.add_gradients(transfer));
  }

  bool has_weight_gradient(int block) const {
    return std::all_of(micro_batches_.begin(), micro_batches_.end(), [&](const auto& entry) {
      return entry.second.flow.has_weight_gradient(block);
    });
  }

  bool complete(int bucket) const {
    return std::ranges::all_of(own_.blocks.list(), [&](int b) {
      return !program_.buckets.at(bucket).used_by(wiring_.model.block(b)) || has_weight_gradient(b);
    });
  }

  void follow_norm() {
    for (const int b : own_.blocks.list()) {
      require(has_weight_gradient(b), "the gradients are not complete");
    }
    for (const BucketState& bucket : buckets_) {
      require(bucket.sum == Phase::kDone && bucket.unpacked, "a sum has not arrived");
    }
    require(!normed_, "there are two norms");
    normed_ = true;
  }

  /// The phase that a transfer moves on, and whether the rank is ready to start it.
  std::pair<Phase*, bool> state_of(int index) {
    const PlannedTransfer& transfer = program_.transfers[index];
    if (transfer.kind == TransferKind::kNorm) return {&norm_sum_, normed_};
    if (!transfer.crosses_cut()) {
      BucketState& bucket = buckets_.at(transfer.bucket);
      if (transfer.kind == TransferKind::kGather) return {&bucket.gather, updated_};
      return {&bucket.sum, complete(transfer.bucket) && bucket.packed};
    }
    return {&phases_.at(index),
            own_micro_batch(transfer.micro_batch).flow.start(transfer) == nullptr};
  }

  void follow_transfer(const Action& action, const PlannedTransfer& transfer) {
    require(std::count(transfer.ranks.begin(), transfer.ranks.end(), rank_) == 1,
            "the transfer belongs to other ranks");
    const auto [phase, ready] = state_of(action.transfer);
    if (action.kind == Kind::kWait) {
      require(*phase == Phase::kRunning, "the transfer is not running");
      *phase = Phase::kDone;
      if (transfer.crosses_cut()) own_micro_batch(transfer.micro_batch).flow.finish(transfer);
      return;
    }
    require(*phase == Phase::kAhead, "the transfer has been started before");
    require(ready, "the data is not ready");
    if (transfer.crosses_cut()) enter(transfer.micro_batch, action.slot);
    *phase = Phase::kRunning;
  }

  const Program& program_;
  DataFlow::Wiring wiring_;
  int rank_;
  const RankProgram& own_;
  const Action* action_ = nullptr;
  std::map<int, MicroBatch> micro_batches_;
  std::map<int, Phase> phases_;  // By transfer between two ranks.
  std::vector<int> slots_;       // The micro-batch that each was last given to.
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
  std::vector<std::vector<int>> transfers(program.ranks.size());
  for (int t = 0; t < std::ssize(program.transfers); ++t) {
    if (!program.transfers[t].crosses_cut()) continue;
    for (const int rank : program.transfers[t].ranks) transfers.at(rank).push_back(t);
  }
  for (int rank = 0; rank < std::ssize(program.ranks); ++rank) {
    RankChecker(program, model, rank, transfers[rank]).run();
  }
  Rendezvous(program).run();
}

}  // namespace baton::parallel
