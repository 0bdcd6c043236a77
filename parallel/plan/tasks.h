#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "parallel/plan/program.h"

// The form in which `compile` holds a plan: each rank's compute, and the transfers between.

namespace baton::parallel {

struct PendingTransfer {
  PlannedTransfer transfer;
  int unfinished_feeders = 0;
  /// When the last of the tasks that feed it ends, or later if a timetable says so.
  double ready = 0;
  std::optional<double> arrival;  ///< When it ends, if a timetable says so.
  int index = kNone;              ///< In the program.
};

struct Task {
  Action action;
  std::vector<PendingTransfer*> needs;
  std::vector<PendingTransfer*> feeds;
  double cost = 0;
  double not_before = 0;
  double begin = 0;
  double end = 0;
};

using Tasks = std::vector<Task>;

struct TaskLists {
  std::vector<Tasks> ranks;
  /// By kind, micro-batch, cut or route, and bucket. Tasks point to them.
  std::map<std::tuple<TransferKind, int, int, int>, PendingTransfer> transfers;
};

/// In the order of the plan's schedule. The program has its buckets, and the model the plan's
/// shards. The costs are of the model without them.
TaskLists list_tasks(const Plan& plan, const Model& model, const Costs& costs,
                     const Program& program);

}  // namespace baton::parallel
