// A plan is compiled in three steps. Each rank's compute is listed, with the transfers that it
// needs and feeds. The lists are played through with their costs, which gives each transfer the
// time at which its data is ready. Then every rank starts each of its transfers just before the
// first task that ends after that time. So a send starts as soon as it can, its receive is already
// waiting beside other compute, and all ranks agree on one order. A wavefront's timetable also says
// when each link is free, and so puts an urgent transfer ahead of one that was ready sooner.

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <stdexcept>

#include "parallel/plan/program.h"
#include "parallel/plan/tasks.h"

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

/// No task costs less than this part of the model, so that each ends after it begins.
constexpr double kLeastCost = 1e-6;

/// In the unit of the tasks' costs.
double cost_of_model(const Plan& plan, const Costs& costs) {
  if (plan.timing.passes.empty()) return sum(costs, {0, static_cast<int>(costs.size())}).total();
  double total = plan.timing.latency + plan.timing.sequence;
  for (const auto& passes : plan.timing.passes) total += passes[0] + passes[1] + passes[2];
  return total;
}

/// Sets when every task ends and every transfer is ready.
void play(std::vector<Tasks>& ranks, double total_cost) {
  const double least = total_cost > 0 ? total_cost * kLeastCost : 1;
  const auto is_fed = [](const PendingTransfer* one) { return one->unfinished_feeders == 0; };
  std::vector<std::size_t> played(ranks.size());
  for (bool moved = true; moved;) {
    moved = false;
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      for (std::size_t& next = played[rank]; next < ranks[rank].size(); ++next) {
        Task& task = ranks[rank][next];
        if (!std::all_of(task.needs.begin(), task.needs.end(), is_fed)) break;
        double begin = std::max(task.not_before, next > 0 ? ranks[rank][next - 1].end : 0);
        for (const PendingTransfer* need : task.needs) begin = std::max(begin, need->ready);
        task.begin = begin;
        task.end = std::max(begin + std::max(task.cost, least), std::nextafter(begin, HUGE_VAL));
        for (PendingTransfer* fed : task.feeds) {
          fed->ready = std::max(fed->ready, task.end);
          --fed->unfinished_feeders;
        }
        moved = true;
      }
    }
  }
}

/// Writes one rank's actions: its tasks, with starts and waits between them, and their slots.
class ActionWriter {
 public:
  ActionWriter(int rank, RankProgram& out) : rank_(rank), out_(out) {}

  /// `transfers` are the rank's own, in order.
  void write(const Tasks& tasks, const std::vector<const PendingTransfer*>& transfers) {
    for (const Task& task : tasks) ++ahead_[task.action.micro_batch];
    for (const PendingTransfer* one : transfers) ++ahead_[one->transfer.micro_batch];
    auto next = transfers.begin();
    for (const Task& task : tasks) {
      const auto end = std::find_if(next, transfers.end(),
                                    [&](const auto* one) { return one->ready >= task.end; });
      const bool early = fits_last_stop(task, {next, end});
      const std::size_t first = out_.actions.size();
      for (; next != end; ++next) start(**next);
      for (const PendingTransfer* need : task.needs) wait(need->index);
      if (out_.actions.size() > first) close_stop(first, early, task);
      compute(task);
    }
    for (; next != transfers.end(); ++next) start(**next);
    while (!running_.empty()) wait(*running_.begin());
    out_.slots = static_cast<int>(slots_.size());
  }

 private:
  struct Slot {
    int ahead = 0;           ///< Tasks and starts.
    std::vector<int> sends;  ///< The transfers that take gradients back, once they have started.
    int sent_after = 0;      ///< How many tasks came before the last of those.
  };

  /// A run of starts and waits. Each costs a GPU the end of one graph and the launch of the next.
  struct Stop {
    std::size_t end = 0;  ///< Among the actions.
    double time = 0;      ///< At which compute goes on.
  };

  /// Whether all that has to be done before a task can as well be done at the last stop: it starts
  /// only receives, into slots that are taken already, and waits only for what had arrived by then.
  bool fits_last_stop(const Task& task, std::span<const PendingTransfer* const> starts) const {
    const auto receives = [&](const PendingTransfer* one) {
      return one->arrival && one->transfer.received_by(rank_) &&
             slot_of_.contains(one->transfer.micro_batch);
    };
    const auto arrived = [&](const PendingTransfer* one) {
      return one->arrival && std::max(*one->arrival, one->ready) < stop_->time;
    };
    return stop_ && std::ranges::all_of(starts, receives) &&
           std::ranges::all_of(task.needs, arrived);
  }

  /// The actions from `first` on are starts and waits. If `early`, they join the last stop.
  void close_stop(std::size_t first, bool early, const Task& task) {
    std::vector<Action>& actions = out_.actions;
    if (!early) {
      stop_ = Stop{actions.size(), task.begin};
      return;
    }
    std::rotate(actions.begin() + stop_->end, actions.begin() + first, actions.end());
    stop_->end += actions.size() - first;
  }

  /// A slot that is still sending is taken only once that has had a task to hide behind.
  bool reusable(const Slot& slot) const { return slot.ahead == 0 && slot.sent_after < tasks_; }

  /// For a task or a start.
  int enter_slot(int micro_batch) {
    const auto [entry, fresh] = slot_of_.try_emplace(micro_batch);
    if (fresh) entry->second = take_slot(micro_batch);
    if (--slots_[entry->second].ahead == 0) finished_.insert(micro_batch);
    return entry->second;
  }

  int take_slot(int micro_batch) {
    stop_.reset();
    const auto oldest =
        std::ranges::find_if(finished_, [&](int one) { return reusable(slots_[slot_of_[one]]); });
    int slot = static_cast<int>(slots_.size());
    if (oldest == finished_.end()) {
      slots_.emplace_back();
    } else {
      slot = slot_of_[*oldest];
      finished_.erase(oldest);
    }
    for (const int send : slots_[slot].sends) wait(send);
    slots_[slot] = {ahead_[micro_batch]};
    return slot;
  }

  void start(const PendingTransfer& pending) {
    const PlannedTransfer& transfer = pending.transfer;
    Action action{.kind = Kind::kStart, .transfer = pending.index};
    if (transfer.crosses_cut()) action.slot = enter_slot(transfer.micro_batch);
    if (transfer.kind == TransferKind::kGradients && !transfer.received_by(rank_)) {
      slots_[action.slot].sends.push_back(pending.index);
      slots_[action.slot].sent_after = tasks_;
    }
    running_.insert(pending.index);
    out_.actions.push_back(action);
  }

  /// Only the first task that needs a transfer has to wait for it.
  void wait(int transfer) {
    if (running_.erase(transfer) == 0) return;
    out_.actions.push_back({.kind = Kind::kWait, .transfer = transfer});
  }

  void compute(const Task& task) {
    Action action = task.action;
    if (action.micro_batch != kNone) action.slot = enter_slot(action.micro_batch);
    if (action.kind == Kind::kAddGradients) action.transfer = task.needs.front()->index;
    out_.actions.push_back(action);
    ++tasks_;
  }

  int rank_;
  RankProgram& out_;
  std::map<int, int> ahead_;    // By micro-batch: all its tasks and starts.
  std::map<int, int> slot_of_;  // By micro-batch.
  std::set<int> finished_;      // Micro-batches that have nothing ahead, but still have a slot.
  std::vector<Slot> slots_;
  std::set<int> running_;
  std::optional<Stop> stop_;  // The last, unless a slot has changed hands since.
  int tasks_ = 0;
};

void validate(const Costs& costs, const Model& model) {
  const auto usable = [](const BlockCost& cost) {
    return std::isfinite(cost.total()) &&
           std::min({cost.forward, cost.backward_input, cost.backward_weights}) >= 0;
  };
  if (std::ssize(costs) != model.with_softmax_shards(1).block_count() ||
      !std::all_of(costs.begin(), costs.end(), usable)) {
    throw std::invalid_argument("each block needs costs that are finite and not negative");
  }
}

/// By the time at which they are ready. On a tie, those between two ranks go first.
std::vector<PendingTransfer*> in_order(TaskLists& lists) {
  std::vector<PendingTransfer*> transfers;
  transfers.reserve(lists.transfers.size());
  for (auto& entry : lists.transfers) transfers.push_back(&entry.second);
  std::ranges::stable_sort(transfers, {}, &PendingTransfer::ready);
  return transfers;
}

}  // namespace

Program compile(const Plan& plan, const Model& model, const Costs& costs) {
  validate(plan, model);
  validate(costs, model);
  const Model& split = model.with_softmax_shards(plan.softmax_shards);
  Program program{.buckets = make_buckets(plan, split),
                  .time_slices = plan.time_slices,
                  .softmax_shards = plan.softmax_shards,
                  .wavefront = plan.is_wavefront()};
  for (const Stage& stage : plan.stages) {
    for (int replica = 0; replica < stage.replicas; ++replica) {
      RankProgram& rank = program.ranks.emplace_back(RankProgram{stage.blocks});
      for (int m = replica; m < plan.micro_batches; m += stage.replicas) {
        rank.micro_batches.push_back(m);
      }
    }
  }

  TaskLists lists = list_tasks(plan, split, costs, program);
  play(lists.ranks, cost_of_model(plan, costs));

  std::vector<std::vector<const PendingTransfer*>> own(program.ranks.size());
  for (PendingTransfer* pending : in_order(lists)) {
    pending->index = static_cast<int>(program.transfers.size());
    program.transfers.push_back(pending->transfer);
    for (const int rank : pending->transfer.ranks) own[rank].push_back(pending);
  }
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    ActionWriter(rank, program.ranks[rank]).write(lists.ranks[rank], own[rank]);
  }
  return program;
}

}  // namespace baton::parallel
