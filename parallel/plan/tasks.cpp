#include "parallel/plan/tasks.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "parallel/plan/list_schedule.h"
#include "parallel/plan/schedule.h"

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

double cost_of(const Action& pass, const Costs& costs) {
  const BlockCost cost = sum(costs, pass.blocks);
  if (pass.kind == Kind::kForward) return cost.forward;
  if (pass.kind == Kind::kBackwardInput) return cost.backward_input;
  if (pass.kind == Kind::kBackwardWeights) return cost.backward_weights;
  return cost.backward_input + cost.backward_weights;
}

Timing timing_from(const Costs& costs, const Model& model) {
  Timing timing;
  for (const auto& [block, share] : model.parts().origins) {
    const BlockCost& cost = costs[block];
    timing.passes.push_back(
        {share * cost.forward, share * cost.backward_input, share * cost.backward_weights});
  }
  return timing;
}

void feed(Task& task, PendingTransfer* transfer) {
  task.feeds.push_back(transfer);
  ++transfer->unfinished_feeders;
}

/// A wavefront's timetable, and the routes that each node of its graph has to do with.
struct Wave {
  struct Ends {
    std::vector<int> reads;    ///< It waits for their values.
    std::vector<int> writes;   ///< It completes their values.
    std::vector<int> takes;    ///< It waits for their gradients.
    std::vector<int> returns;  ///< It adds to their gradients.
  };

  Wave(const Plan& plan, const Model& model, const Costs& costs)
      : graph(model, plan.time_slices),
        stage_of(plan.stages_of_blocks()),
        timetable(list_schedule(
            graph, plan, plan.timing.passes.empty() ? timing_from(costs, model) : plan.timing)),
        ends(graph.nodes.size()) {
    for (int r = 0; r < std::ssize(timetable.routes); ++r) {
      const Route& route = timetable.routes[r];
      const PassGraph::Message& message = graph.messages[route.message];
      ends[message.written_by].writes.push_back(r);
      ends[message.taken_by].takes.push_back(r);
      for (const PassGraph::Reader* reader : route.readers) {
        ends[reader->needed_by].reads.push_back(r);
        ends[reader->returned_by].returns.push_back(r);
      }
    }
  }

  PassGraph graph;
  std::vector<int> stage_of;
  Timetable timetable;
  std::vector<Ends> ends;  ///< By node.
};

class TaskLister {
 public:
  TaskLister(const Plan& plan, const Model& model, const Costs& costs, const Program& program)
      : plan_(plan), model_(model), costs_(costs), program_(program) {
    if (program.wavefront) {
      wave_.emplace(plan, model, costs);
      return;
    }
    for (const Stage& stage : plan.stages) {
      live_values_.push_back(model.live_values(stage.blocks.span().begin));
    }
  }

  TaskLists list() && {
    for (stage_ = 0; stage_ < std::ssize(plan_.stages); ++stage_) {
      for (int replica = 0; replica < plan_.stages[stage_].replicas; ++replica) {
        rank_ = plan_.rank_of(stage_, replica);
        Tasks& tasks = lists_.ranks.emplace_back();
        if (wave_) {
          add_wave(tasks);
        } else {
          add_chain(replica, tasks);
        }
        add_update(tasks);
      }
    }
    return std::move(lists_);
  }

 private:
  PendingTransfer* pending(const PlannedTransfer& transfer, int place = kNone) {
    const std::tuple key(transfer.kind, transfer.micro_batch, place, transfer.bucket);
    return &lists_.transfers.try_emplace(key, PendingTransfer{transfer}).first->second;
  }

  /// Values go from the first stage to the second, and gradients back.
  std::vector<int> ends_of(TransferKind kind, int from, int to, int micro_batch) const {
    if (kind == TransferKind::kGradients) std::swap(from, to);
    return {plan_.rank_of(from, micro_batch), plan_.rank_of(to, micro_batch)};
  }

  PendingTransfer* collective(TransferKind kind, int bucket) {
    return pending({.kind = kind, .ranks = program_.buckets[bucket].holders, .bucket = bucket});
  }

  std::vector<int> exchanged_buckets() const {
    std::vector<int> found;
    for (int b = 0; b < std::ssize(program_.buckets); ++b) {
      if (program_.buckets[b].exchanged() && program_.buckets[b].held_by(rank_)) found.push_back(b);
    }
    return found;
  }

  /// After the task that completes the bucket's gradients.
  void add_sum(int b, Tasks& tasks) {
    const Bucket& bucket = program_.buckets[b];
    if (bucket.half || bucket.sharded) tasks.push_back({{.kind = Kind::kPack, .bucket = b}});
    feed(tasks.back(), collective(TransferKind::kReduce, b));
  }

  void add_chain(int replica, Tasks& tasks) {
    std::vector<Action> passes = order_passes(plan_, stage_, replica);
    const Action last = passes.back();
    passes.pop_back();
    for (const Action& pass : passes) add_pass(pass, tasks);
    add_last_pass(last, tasks);
  }

  /// Across the cut in front of a chain's `stage`.
  PendingTransfer* crossing(TransferKind kind, int stage, int micro_batch) {
    return pending({.kind = kind,
                    .ranks = ends_of(kind, stage - 1, stage, micro_batch),
                    .producer = plan_.stages[stage].blocks.span().begin - 1,
                    .micro_batch = micro_batch,
                    .values = live_values_[stage]},
                   stage);
  }

  void add_pass(const Action& pass, Tasks& tasks) {
    using enum TransferKind;
    const BlockRange all = plan_.stages[stage_].blocks.span();
    const bool at_cut_before = pass.blocks.begin == all.begin && all.begin > 0;
    const bool at_cut_after = pass.blocks.end == all.end && all.end < model_.block_count();
    const int m = pass.micro_batch;
    Task& task = tasks.emplace_back(Task{.action = pass, .cost = cost_of(pass, costs_)});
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
      for (const int b : complete) add_sum(b, tasks);
    }
  }

  void add_wave(Tasks& tasks) {
    const std::vector<Timetable::Entry>& entries = wave_->timetable.ranks[rank_];
    std::multimap<const Timetable::Entry*, int> completed_at;
    for (const int b : exchanged_buckets()) {
      const auto last = std::find_if(entries.rbegin(), entries.rend(), [&](const auto& entry) {
        return program_.buckets[b].used_by(model_.block(wave_->graph.nodes[entry.node].block));
      });
      completed_at.emplace(&*last, b);
    }
    for (const Timetable::Entry& entry : entries) {
      add_entry(entry, tasks);
      const auto [first, end] = completed_at.equal_range(&entry);
      for (auto bucket = first; bucket != end; ++bucket) add_sum(bucket->second, tasks);
    }
  }

  PendingTransfer* along(TransferKind kind, int index, int micro_batch) {
    const Route& route = wave_->timetable.routes[index];
    const PassGraph::Message& message = wave_->graph.messages[route.message];
    const int home = wave_->stage_of[message.producer];
    const bool back = kind == TransferKind::kGradients;
    PendingTransfer* found = pending({.kind = kind,
                                      .ranks = ends_of(kind, home, route.stage, micro_batch),
                                      .producer = message.producer,
                                      .micro_batch = micro_batch,
                                      .values = route.values,
                                      .slice = message.slice,
                                      .summed = back && route.summed},
                                     index);
    const Timetable::Crossing& crossing = wave_->timetable.crossing(micro_batch, index, back);
    found->ready = crossing.begin;
    found->arrival = crossing.end;
    return found;
  }

  void add_entry(const Timetable::Entry& entry, Tasks& tasks) {
    using enum TransferKind;
    const PassGraph::Node& node = wave_->graph.nodes[entry.node];
    const Wave::Ends& ends = wave_->ends[entry.node];
    const int m = entry.micro_batch;
    Task task{.action = {.kind = node.kind,
                         .blocks = {node.block, node.block + 1},
                         .micro_batch = m,
                         .slice = node.slice},
              .cost = entry.end - entry.begin,
              .not_before = entry.begin};
    for (const int route : ends.reads) task.needs.push_back(along(kValues, route, m));
    for (const int route : ends.takes) {
      task.needs.push_back(along(kValues, route, m));
      PendingTransfer* gradients = task.needs.emplace_back(along(kGradients, route, m));
      if (!gradients->transfer.summed) continue;
      tasks.push_back({.action = {.kind = Kind::kAddGradients, .micro_batch = m},
                       .needs = {gradients},
                       .not_before = entry.begin});
    }
    for (const int route : ends.writes) feed(task, along(kValues, route, m));
    for (const int route : ends.returns) feed(task, along(kGradients, route, m));
    tasks.push_back(std::move(task));
  }

  void add_update(Tasks& tasks) {
    Task norm{{.kind = Kind::kNorm}};
    Task update{{.kind = Kind::kUpdate}};
    for (const int b : exchanged_buckets()) {
      PendingTransfer* sum = collective(TransferKind::kReduce, b);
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
      update.needs = {pending({TransferKind::kNorm, everyone})};
      feed(norm, update.needs.front());
    }
    tasks.push_back(norm);
    tasks.push_back(update);
  }

  const Plan& plan_;
  const Model& model_;
  const Costs& costs_;
  const Program& program_;
  std::optional<Wave> wave_;
  std::vector<std::vector<ValueId>> live_values_;  // In front of each stage of a chain.
  TaskLists lists_;
  int stage_ = 0;
  int rank_ = 0;
};

}  // namespace

TaskLists list_tasks(const Plan& plan, const Model& model, const Costs& costs,
                     const Program& program) {
  return TaskLister(plan, model, costs, program).list();
}

}  // namespace baton::parallel
