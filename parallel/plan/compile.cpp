#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <stdexcept>

#include "parallel/plan/program.h"
#include "parallel/plan/schedule.h"

// A plan is compiled in three moves. Each rank's compute is listed, with the transfers that it
// needs and feeds. The lists are played through with the block costs and instant links, which gives
// each transfer the time at which its data is ready. Then every rank starts each of its transfers
// just before the first task that ends after that time. So a send starts as soon as it can, its
// receive is already waiting beside other compute, and all ranks agree on one order.

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

/// No task costs less than this part of the model, so that each ends after it begins.
constexpr double kLeastCost = 1e-6;

struct Link {
  PlannedTransfer transfer;
  int unfinished_feeders = 0;
  double ready = 0;
  int index = kNone;  ///< In the program.
};

struct Task {
  Action action;
  std::vector<Link*> needs;
  std::vector<Link*> feeds;
  double end = 0;
};

using Tasks = std::vector<Task>;

/// Lists the tasks of ranks, and owns the links between them.
class TaskLister {
 public:
  TaskLister(const Plan& plan, const Model& model, const Program& program)
      : plan_(plan), model_(model), program_(program) {}

  Tasks list(int stage, int replica) {
    stage_ = stage;
    rank_ = plan_.rank_of(stage, replica);
    std::vector<Action> passes = order_passes(plan_, stage, replica);
    const Action last = passes.back();
    passes.pop_back();
    Tasks tasks;
    for (const Action& pass : passes) add_pass(pass, tasks);
    add_last_pass(last, tasks);
    add_update(tasks);
    return tasks;
  }

  /// By the time at which they are ready. On a tie, those that cross a cut go first.
  std::vector<Link*> links_in_order() {
    std::vector<Link*> links;
    links.reserve(links_.size());
    for (auto& entry : links_) links.push_back(&entry.second);
    std::stable_sort(links.begin(), links.end(),
                     [](const Link* a, const Link* b) { return a->ready < b->ready; });
    return links;
  }

 private:
  Link* link(const PlannedTransfer& transfer) {
    const std::tuple key(transfer.kind, transfer.micro_batch, transfer.cut, transfer.bucket);
    return &links_.try_emplace(key, Link{transfer}).first->second;
  }

  /// Across the cut in front of `stage`.
  Link* crossing(TransferKind kind, int stage, int micro_batch) {
    std::vector ranks{plan_.rank_of(stage - 1, micro_batch), plan_.rank_of(stage, micro_batch)};
    if (kind == TransferKind::kGradients) std::swap(ranks[0], ranks[1]);
    return link({kind, ranks, plan_.stages[stage].blocks.begin, micro_batch});
  }

  Link* collective(TransferKind kind, int bucket) {
    return link({.kind = kind, .ranks = program_.buckets[bucket].holders, .bucket = bucket});
  }

  static void feed(Task& task, Link* link) {
    task.feeds.push_back(link);
    ++link->unfinished_feeders;
  }

  std::vector<int> exchanged_buckets() const {
    std::vector<int> found;
    for (int b = 0; b < std::ssize(program_.buckets); ++b) {
      if (program_.buckets[b].exchanged() && program_.buckets[b].held_by(rank_)) found.push_back(b);
    }
    return found;
  }

  void add_pass(const Action& pass, Tasks& tasks) {
    using enum TransferKind;
    const BlockRange all = plan_.stages[stage_].blocks;
    const bool at_cut_before = pass.blocks.begin == all.begin && all.begin > 0;
    const bool at_cut_after = pass.blocks.end == all.end && all.end < model_.block_count();
    const int m = pass.micro_batch;
    Task& task = tasks.emplace_back(Task{pass});
    if (pass.kind == Kind::kForward) {
      if (at_cut_before) task.needs = {crossing(kValues, stage_, m)};
      if (at_cut_after) feed(task, crossing(kValues, stage_ + 1, m));
    } else if (pass.kind != Kind::kBackwardWeights) {
      if (at_cut_after) {
        task.needs = {crossing(kValues, stage_ + 1, m), crossing(kGradients, stage_ + 1, m)};
      }
      if (at_cut_before) feed(task, crossing(kGradients, stage_, m));
    }
  }

  /// The last pass completes the gradients. It stops after each bucket, so that this can travel.
  void add_last_pass(const Action& pass, Tasks& tasks) {
    std::map<int, std::vector<int>> completed_at;
    for (const int b : exchanged_buckets()) {
      completed_at[program_.buckets[b].first_user(model_, pass.blocks)].push_back(b);
    }
    Action part = pass;
    for (int block = pass.blocks.end - 1; block >= pass.blocks.begin; --block) {
      const std::vector<int>& complete = completed_at[block];
      if (complete.empty() && block > pass.blocks.begin) continue;
      part.blocks.begin = block;
      add_pass(part, tasks);
      part.blocks.end = block;
      for (const int b : complete) {
        const Bucket& bucket = program_.buckets[b];
        if (bucket.half || bucket.sharded) tasks.push_back({{.kind = Kind::kPack, .bucket = b}});
        feed(tasks.back(), collective(TransferKind::kReduce, b));
      }
    }
  }

  void add_update(Tasks& tasks) {
    Task norm{{.kind = Kind::kNorm}};
    Task update{{.kind = Kind::kUpdate}};
    for (const int b : exchanged_buckets()) {
      Link* sum = collective(TransferKind::kReduce, b);
      if (program_.buckets[b].half) {
        tasks.push_back({{.kind = Kind::kUnpack, .bucket = b}, {sum}});
      } else {
        norm.needs.push_back(sum);
      }
      if (program_.buckets[b].sharded) feed(update, collective(TransferKind::kGather, b));
    }
    if (program_.shares_norm()) {
      Group everyone(program_.ranks.size());
      std::iota(everyone.begin(), everyone.end(), 0);
      update.needs = {link({TransferKind::kNorm, everyone})};
      feed(norm, update.needs.front());
    }
    tasks.push_back(norm);
    tasks.push_back(update);
  }

  const Plan& plan_;
  const Model& model_;
  const Program& program_;
  std::map<std::tuple<TransferKind, int, int, int>, Link> links_;
  int stage_ = 0;
  int rank_ = 0;
};

double cost_of(const Action& action, const Costs& costs) {
  const BlockCost cost = sum(costs, action.blocks);
  if (action.kind == Kind::kForward) return cost.forward;
  if (action.kind == Kind::kBackwardInput) return cost.backward_input;
  if (action.kind == Kind::kBackwardWeights) return cost.backward_weights;
  return cost.backward_input + cost.backward_weights;
}

/// Sets when every task ends and every link is ready.
void play(std::vector<Tasks>& ranks, const Costs& costs) {
  const double total = sum(costs, {0, static_cast<int>(costs.size())}).total();
  const double least = total > 0 ? total * kLeastCost : 1;
  const auto is_fed = [](const Link* link) { return link->unfinished_feeders == 0; };
  std::vector<std::size_t> played(ranks.size());
  for (bool moved = true; moved;) {
    moved = false;
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      for (std::size_t& next = played[rank]; next < ranks[rank].size(); ++next) {
        Task& task = ranks[rank][next];
        if (!std::all_of(task.needs.begin(), task.needs.end(), is_fed)) break;
        double begin = next > 0 ? ranks[rank][next - 1].end : 0;
        for (const Link* link : task.needs) begin = std::max(begin, link->ready);
        task.end = begin + std::max(cost_of(task.action, costs), least);
        for (Link* link : task.feeds) {
          link->ready = std::max(link->ready, task.end);
          --link->unfinished_feeders;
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

  /// `links` are the rank's own, in order.
  void write(const Tasks& tasks, const std::vector<const Link*>& links) {
    auto next = links.begin();
    for (const Task& task : tasks) {
      for (; next != links.end() && (*next)->ready < task.end; ++next) start(**next);
      for (const Link* link : task.needs) wait(link->index);
      compute(task.action);
    }
    for (; next != links.end(); ++next) start(**next);
    while (!running_.empty()) wait(running_.front());
    out_.slots = static_cast<int>(slots_.size());
  }

 private:
  struct Slot {
    int micro_batch = kNone;
    bool computed = false;
    int send = kNone;    ///< The transfer that takes the gradients back, once it has started.
    int sent_after = 0;  ///< How many tasks came before that.
  };

  /// A slot that is still sending is taken only once that has had a task to hide behind.
  bool reusable(const Slot& slot) const {
    if (!slot.computed) return false;
    return out_.blocks.begin == 0 || (slot.send != kNone && slot.sent_after < tasks_);
  }

  int slot_for(int micro_batch) {
    int oldest = kNone;
    for (int s = 0; s < std::ssize(slots_); ++s) {
      if (slots_[s].micro_batch == micro_batch) return s;
      const bool older = oldest == kNone || slots_[s].micro_batch < slots_[oldest].micro_batch;
      if (older && reusable(slots_[s])) oldest = s;
    }
    if (oldest == kNone) {
      oldest = static_cast<int>(slots_.size());
      slots_.emplace_back();
    }
    if (slots_[oldest].send != kNone) wait(slots_[oldest].send);
    slots_[oldest] = {micro_batch};
    return oldest;
  }

  void start(const Link& link) {
    const PlannedTransfer& transfer = link.transfer;
    Action action{.kind = Kind::kStart, .transfer = link.index};
    if (transfer.crosses_cut()) action.slot = slot_for(transfer.micro_batch);
    if (transfer.kind == TransferKind::kGradients && !transfer.received_by(rank_)) {
      slots_[action.slot].send = link.index;
      slots_[action.slot].sent_after = tasks_;
    }
    running_.push_back(link.index);
    out_.actions.push_back(action);
  }

  void wait(int transfer) {
    std::erase(running_, transfer);
    out_.actions.push_back({.kind = Kind::kWait, .transfer = transfer});
  }

  void compute(Action action) {
    if (action.micro_batch != kNone) {
      action.slot = slot_for(action.micro_batch);
      const bool weights = action.kind == Kind::kBackward || action.kind == Kind::kBackwardWeights;
      slots_[action.slot].computed = weights && action.blocks.begin == out_.blocks.begin;
    }
    if (action.kind == Kind::kForward) out_.micro_batches.push_back(action.micro_batch);
    out_.actions.push_back(action);
    ++tasks_;
  }

  int rank_;
  RankProgram& out_;
  std::vector<Slot> slots_;
  std::vector<int> running_;
  int tasks_ = 0;
};

void validate(const Costs& costs, const Model& model) {
  const auto usable = [](const BlockCost& cost) {
    return std::isfinite(cost.total()) &&
           std::min({cost.forward, cost.backward_input, cost.backward_weights}) >= 0;
  };
  if (std::ssize(costs) != model.block_count() ||
      !std::all_of(costs.begin(), costs.end(), usable)) {
    throw std::invalid_argument("each block needs costs that are finite and not negative");
  }
}

}  // namespace

Program compile(const Plan& plan, const Model& model, const Costs& costs) {
  validate(plan, model);
  validate(costs, model);
  Program program{.buckets = make_buckets(plan, model)};
  for (const Stage& stage : plan.stages) {
    program.ranks.insert(program.ranks.end(), stage.replicas, {stage.blocks});
  }

  TaskLister lister(plan, model, program);
  std::vector<Tasks> tasks;
  for (int stage = 0; stage < std::ssize(plan.stages); ++stage) {
    for (int r = 0; r < plan.stages[stage].replicas; ++r) tasks.push_back(lister.list(stage, r));
  }
  play(tasks, costs);

  std::vector<std::vector<const Link*>> links(tasks.size());
  for (Link* link : lister.links_in_order()) {
    link->index = static_cast<int>(program.transfers.size());
    program.transfers.push_back(link->transfer);
    for (const int rank : link->transfer.ranks) links[rank].push_back(link);
  }
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    ActionWriter(rank, program.ranks[rank]).write(tasks[rank], links[rank]);
  }
  return program;
}

}  // namespace baton::parallel
