#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "parallel/plan/costs.h"
#include "parallel/plan/plan.h"

namespace baton::parallel {
namespace {

/// Enough that a pipeline idles for less than a fifth of a step.
constexpr int kMicroBatchesPerRank = 4;

/// Stages for the first blocks of a model, and the load of their ranks.
struct StageSplit {
  std::vector<Stage> stages;
  double heaviest = HUGE_VAL;
  double squares = 0;  ///< Breaks ties in favour of even loads.

  bool possible() const { return heaviest < HUGE_VAL; }

  /// Becomes `before` and one more stage, if that is better.
  void consider(const StageSplit& before, const Stage& stage, double cost) {
    const double load = cost / stage.replicas;
    const std::pair offer(std::max(before.heaviest, load), before.squares + load * cost);
    if (offer >= std::pair(heaviest, squares)) return;
    std::tie(heaviest, squares) = offer;
    stages = before.stages;
    stages.push_back(stage);
  }
};

/// The best divisions with some number of stages, by the blocks and then the ranks that they use.
using Divisions = std::vector<std::vector<StageSplit>>;

Divisions add_stage(const Divisions& before, const Costs& costs, int ranks, int period) {
  const int blocks = static_cast<int>(costs.size());
  Divisions after(blocks + 1, std::vector<StageSplit>(ranks + 1));
  for (int begin = 0; begin < blocks; ++begin) {
    for (int used = 0; used < ranks; ++used) {
      if (!before[begin][used].possible()) continue;
      for (int replicas = 1; replicas <= std::min(period, ranks - used); ++replicas) {
        if (period % replicas != 0) continue;
        for (int end = begin + 1; end <= blocks; ++end) {
          after[end][used + replicas].consider(before[begin][used], {{begin, end}, replicas},
                                               sum(costs, {begin, end}).total());
        }
      }
    }
  }
  return after;
}

/// The best division of all blocks over all ranks for each number of stages that has one, with
/// replica counts that divide `period`.
std::vector<StageSplit> divide(const Costs& costs, int ranks, int period) {
  Divisions table(costs.size() + 1, std::vector<StageSplit>(ranks + 1));
  table[0][0].heaviest = 0;
  std::vector<StageSplit> found;
  for (std::size_t stages = 1; stages <= std::min<std::size_t>(costs.size(), ranks); ++stages) {
    table = add_stage(table, costs, ranks, period);
    if (table.back().back().possible()) found.push_back(table.back().back());
  }
  return found;
}

Plan make_plan(std::vector<Stage> stages, int sentences, int micro_batches, Schedule schedule) {
  Plan plan{.stages = std::move(stages), .schedule = schedule};
  int period = 1;
  for (const Stage& stage : plan.stages) period = std::lcm(period, stage.replicas);
  if (micro_batches == 0) {
    micro_batches =
        plan.stages.size() == 1 ? 1 : std::clamp(sentences, 1, kMicroBatchesPerRank * plan.ranks());
  }
  plan.micro_batches = round_up(micro_batches, period);
  return plan;
}

Plan best_hybrid(const Costs& costs, int sentences, int ranks, int micro_batches,
                 Schedule schedule) {
  Plan best;
  double best_time = HUGE_VAL;
  // Replica counts with a small common multiple keep the number of micro-batches small.
  for (int period = 2; period <= ranks; ++period) {
    for (const StageSplit& division : divide(costs, ranks, period)) {
      const Plan plan = make_plan(division.stages, sentences, micro_batches, schedule);
      const auto filling = static_cast<double>(plan.stages.size() - 1);
      const double time = division.heaviest * (1 + filling / plan.micro_batches);
      if (plan.strategy() == Strategy::kHybrid && time < best_time) {
        best = plan;
        best_time = time;
      }
    }
  }
  return best;
}

}  // namespace

Plan balanced_plan(const Model& model, const BatchLimits& batch, Strategy strategy, int ranks,
                   int micro_batches, Schedule schedule) {
  if (ranks < 1 || ranks > kMaxRanks) {
    throw std::invalid_argument(
        fmt::format("--ranks is {}; it must be from 1 to {}", ranks, kMaxRanks));
  }
  if (micro_batches < 0 || micro_batches > kMaxMicroBatches) {
    throw std::invalid_argument(fmt::format("--micro_batches is {}; it must be from 0 to {}",
                                            micro_batches, kMaxMicroBatches));
  }
  if (strategy == Strategy::kSingle) ranks = 1;
  if (strategy == Strategy::kData || ranks == 1) {
    return make_plan({{model.all_blocks(), ranks}}, batch.sentences, micro_batches, schedule);
  }
  const Costs costs = count_operations(model, batch);
  if (strategy == Strategy::kHybrid && ranks > 2) {
    return best_hybrid(costs, batch.sentences, ranks, micro_batches, schedule);
  }
  if (ranks > model.block_count()) {
    throw std::invalid_argument(fmt::format(
        "--strategy=pipeline needs a block for each of its {} ranks, and this model has "
        "{}; use fewer ranks or --strategy=hybrid",
        ranks, model.block_count()));
  }
  return make_plan(divide(costs, ranks, 1).back().stages, batch.sentences, micro_batches, schedule);
}

}  // namespace baton::parallel
