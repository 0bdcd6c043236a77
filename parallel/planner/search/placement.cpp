// Places a wavefront's blocks by local search. A placement is judged by the length of its list
// schedule, which takes microseconds, and only the best go on to the simulator.

#include "parallel/planner/search/placement.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "parallel/plan/list_schedule.h"

namespace baton::parallel {
namespace {

constexpr int kSliceCounts[] = {1, 2, 3, 4, 6, 8, 12};
constexpr int kUsualSlices = 4;
/// More micro-batches on each replica tell nothing new about a placement.
constexpr int kMostTurns = 4;
/// Effort is counted in scheduled passes and transfers, and not in seconds, so that it repeats.
constexpr std::size_t kEffortPerGrid = 400'000;
constexpr std::size_t kMostEffort = 2'000'000;
/// The search seldom gains more than this on the placement that it starts from.
constexpr double kHopelessRatio = 1.3;
/// A block with less than this share of the work starts beside the block that reads it.
constexpr double kLightShare = 0.02;
/// Of two placements that are equally fast, the one with fewer transfers has less to go wrong.
constexpr double kShareForTransfer = 1e-4;
constexpr std::size_t kPlansPerGrid = 2;

/// All about a wavefront but its placement.
struct Form {
  int time_slices = 1;
  int softmax_shards = 1;
  int turns = 1;  ///< Micro-batches for each replica.
};

/// Blocks that share a parameter, and so stay together: its gradient then crosses no link.
struct Unit {
  std::vector<int> blocks;
  std::set<ParameterId> parameters;
  double update_seconds = 0;
  double gradient_bytes = 0;
};

/// By unit: its stage.
using Placement = std::vector<int>;

std::vector<Unit> find_units(Predictor& predictor, const Model& model) {
  std::vector<Unit> units;
  for (int b = 0; b < model.block_count(); ++b) {
    const std::vector<ParameterId>& own = model.block(b).parameters();
    auto unit = std::ranges::find_if(units, [&](const Unit& one) {
      return std::ranges::find_first_of(own, one.parameters) != own.end();
    });
    if (unit == units.end()) unit = units.emplace(units.end());
    unit->blocks.push_back(b);
    unit->parameters.insert(own.begin(), own.end());
  }
  const double words = predictor.workload().words() / 2;
  for (Unit& unit : units) {
    for (const ParameterId id : unit.parameters) {
      const ParameterSpec& spec = model.parameters()[id];
      const double rows = spec.table ? std::min<double>(spec.trainable_rows, words) : spec.rows;
      unit.update_seconds += predictor.update_seconds(model, id);
      unit.gradient_bytes += rows * spec.cols * sizeof(float);
    }
  }
  return units;
}

/// Judges and improves the placements of one form on one grid.
class Placer {
 public:
  Placer(Predictor& predictor, const Constraints& constraints, const Grid& grid, const Form& form)
      : predictor_(predictor),
        grid_(grid),
        form_(form),
        model_(predictor.workload().model.with_softmax_shards(form.softmax_shards)),
        graph_(model_, form.time_slices),
        units_(find_units(predictor, model_)),
        plan_{.stages = std::vector<Stage>(grid.stages, {.replicas = grid.replicas}),
              .micro_batches = form.turns * grid.replicas,
              .schedule = constraints.schedule.value_or(Schedule::kDeferred),
              .time_slices = form.time_slices,
              .softmax_shards = form.softmax_shards},
        sample_{.stages = std::vector<Stage>(grid.stages),
                .micro_batches = std::min(form.turns, kMostTurns),
                .schedule = plan_.schedule,
                .time_slices = form.time_slices} {
    plan_.timing = predictor.timing_of(plan_);
  }

  Plan plan_for(const Placement& placement) const {
    Plan plan = plan_;
    fill(plan, placement);
    return plan;
  }

  /// Deals the heavy units out in turn, each to the stage with the least work in its own half of
  /// the model, since the encoder and the decoder are never busy together. Empty if there are too
  /// few units.
  Placement first_placement() const {
    if (std::ssize(units_) < grid_.stages) return {};
    std::vector<double> work(units_.size());
    for (std::size_t u = 0; u < units_.size(); ++u) {
      for (const int b : units_[u].blocks) {
        work[u] +=
            std::accumulate(plan_.timing.passes[b].begin(), plan_.timing.passes[b].end(), 0.0);
      }
    }
    const double light = kLightShare * std::accumulate(work.begin(), work.end(), 0.0);
    std::vector<int> order(units_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater<>(), [&](int u) { return work[u]; });

    Placement placement(units_.size(), kNone);
    std::vector<std::array<double, 2>> loads(grid_.stages);
    for (int turn = 0; turn < std::ssize(order); ++turn) {
      const int u = order[turn];
      if (turn >= grid_.stages && work[u] < light) break;
      const int half = units_[u].blocks.back() < model_.parts().first_decoder_block ? 0 : 1;
      const auto lightest = std::ranges::min_element(
          loads, {}, [&](const auto& load) { return std::pair(load[half], load[1 - half]); });
      placement[u] = turn < grid_.stages ? turn : static_cast<int>(lightest - loads.begin());
      loads[placement[u]][half] += work[u];
    }
    int neighbour = placement[order.front()];
    for (std::size_t u = units_.size(); u-- > 0;) {
      if (placement[u] == kNone) placement[u] = neighbour;
      neighbour = placement[u];
    }
    return placement;
  }

  /// A rough step, with its margin. Infinite if a stage is left empty.
  double estimate(const Placement& placement) {
    if (placement.empty() || !fill(sample_, placement)) return HUGE_VAL;
    const Timetable timetable = list_schedule(graph_, sample_, plan_.timing);
    spent_ += timetable.effort;
    const double repeats = static_cast<double>(form_.turns) / sample_.micro_batches;
    const double transfers = repeats * timetable.most_transfers;
    const double step = std::max(repeats * timetable.length / 1e3 + ending_of(placement),
                                 transfers * predictor_.topology().host_seconds);
    return step * (1 + kShareForTransfer * static_cast<double>(timetable.routes.size())) +
           transfers * predictor_.margin_per_transfer();
  }

  /// Moves one unit or swaps two, for as long as that helps and the effort lasts.
  double improve(Placement& placement, std::size_t effort) {
    spent_ = 0;
    double best = estimate(placement);
    const auto take_if_better = [&](const Placement& other) {
      if (spent_ > effort) return;
      if (const double seconds = estimate(other); seconds < best) {
        best = seconds;
        placement = other;
      }
    };
    for (double before = HUGE_VAL; best < before;) {
      before = best;
      for (std::size_t u = 0; u < units_.size(); ++u) {
        for (int stage = 0; stage < grid_.stages; ++stage) {
          Placement moved = placement;
          if (std::exchange(moved[u], stage) != stage) take_if_better(moved);
        }
      }
      for (std::size_t u = 0; u < units_.size() && spent_ <= effort; ++u) {
        for (std::size_t v = 0; v < u; ++v) {
          Placement swapped = placement;
          std::swap(swapped[u], swapped[v]);
          if (swapped[u] != swapped[v]) take_if_better(swapped);
        }
      }
    }
    return best;
  }

 private:
  bool fill(Plan& plan, const Placement& placement) const {
    std::vector<int> blocks;
    for (int stage = 0; stage < grid_.stages; ++stage) {
      blocks.clear();
      for (std::size_t u = 0; u < units_.size(); ++u) {
        if (placement[u] != stage) continue;
        for (const int b : units_[u].blocks) blocks.push_back(b);
      }
      if (blocks.empty()) return false;
      std::sort(blocks.begin(), blocks.end());
      plan.stages[stage].blocks = BlockSet::of(blocks);
    }
    return true;
  }

  /// The slowest stage's update, and the half of its exchange that hides behind nothing.
  double ending_of(const Placement& placement) const {
    double longest = 0;
    for (int stage = 0; stage < grid_.stages; ++stage) {
      double seconds = 0;
      double bytes = 0;
      for (std::size_t u = 0; u < units_.size(); ++u) {
        if (placement[u] != stage) continue;
        seconds += units_[u].update_seconds;
        bytes += units_[u].gradient_bytes;
      }
      if (grid_.replicas > 1) {
        Group group(grid_.replicas);
        std::iota(group.begin(), group.end(), stage * grid_.replicas);
        seconds += predictor_.topology().all_reduce_seconds(group, bytes) / 2;
      }
      longest = std::max(longest, seconds);
    }
    return longest;
  }

  Predictor& predictor_;
  Grid grid_;
  Form form_;
  const Model& model_;
  PassGraph graph_;
  std::vector<Unit> units_;
  Plan plan_;
  Plan sample_;  // One replica of each stage.
  std::size_t spent_ = 0;
};

struct Attempt {
  Form form;
  Placement placement;
  double seconds = HUGE_VAL;
};

class GridSearch {
 public:
  GridSearch(Predictor& predictor, const Constraints& constraints, const Grid& grid)
      : predictor_(predictor), constraints_(constraints), grid_(grid) {
    const int words = predictor.workload().model.config().target_vocabulary;
    std::set<int> shard_counts{1, 2, std::min(grid.stages, words)};
    if (constraints.softmax_shards > 0) shard_counts = {constraints.softmax_shards};
    for (const int shards : shard_counts) {
      Attempt attempt{{constraints.time_slices > 0 ? constraints.time_slices : kUsualSlices, shards,
                       turn_counts().front()}};
      if (!within_bounds(attempt.form)) continue;
      Placer first = placer(attempt.form);
      attempt.placement = first.first_placement();
      attempt.seconds = first.estimate(attempt.placement);
      if (attempt.seconds < HUGE_VAL) attempts_.push_back(std::move(attempt));
    }
    // Fewer slices or more micro-batches can save what looks hopeless at first.
    keep_best(kPlansPerGrid);
    for (Attempt& attempt : attempts_) tune(attempt);
    std::erase_if(attempts_, [&](const Attempt& attempt) {
      return attempt.seconds > kHopelessRatio * grid.rival_seconds;
    });
  }

  bool hopeful() const { return !attempts_.empty(); }

  void add_plans(std::size_t effort, std::vector<Plan>& plans) {
    for (Attempt& attempt : attempts_) {
      attempt.seconds = placer(attempt.form).improve(attempt.placement, effort / attempts_.size());
      tune(attempt);
      plans.push_back(placer(attempt.form).plan_for(attempt.placement));
    }
  }

 private:
  Placer placer(const Form& form) const { return {predictor_, constraints_, grid_, form}; }

  bool within_bounds(const Form& form) const {
    return form.time_slices * form.turns * grid_.replicas <= kMaxMicroBatches;
  }

  std::vector<int> turn_counts() const {
    if (constraints_.micro_batches > 0)
      return {ceil_div(constraints_.micro_batches, grid_.replicas)};
    if (predictor_.workload().sentences() < 2 * grid_.replicas) return {1};
    return {1, 2};
  }

  void keep_best(std::size_t count) {
    std::ranges::stable_sort(attempts_, {}, &Attempt::seconds);
    attempts_.resize(std::min(attempts_.size(), count));
  }

  /// Finds the best slices and micro-batches for the attempt's placement.
  void tune(Attempt& attempt) const {
    const double positions = predictor_.workload().positions() / 2;
    std::vector<int> slice_counts{constraints_.time_slices};
    if (constraints_.time_slices == 0) {
      slice_counts.assign(std::begin(kSliceCounts), std::end(kSliceCounts));
      std::erase_if(slice_counts, [&](int count) { return count > std::max(positions, 1.0); });
    }
    for (const int turns : turn_counts()) {
      double before = HUGE_VAL;
      for (const int slices : slice_counts) {
        const Form form{slices, attempt.form.softmax_shards, turns};
        if (!within_bounds(form)) break;
        const double seconds = placer(form).estimate(attempt.placement);
        if (seconds < attempt.seconds) {
          attempt.form = form;
          attempt.seconds = seconds;
        }
        if (seconds > before && slices >= kUsualSlices) break;
        before = seconds;
      }
    }
  }

  Predictor& predictor_;
  const Constraints& constraints_;
  Grid grid_;
  std::vector<Attempt> attempts_;
};

}  // namespace

std::vector<Plan> promising_wavefronts(Predictor& predictor, const Constraints& constraints,
                                       const std::vector<Grid>& grids,
                                       const std::function<void()>& progress) {
  std::vector<GridSearch> searches;
  for (const Grid& grid : grids) {
    GridSearch search(predictor, constraints, grid);
    if (search.hopeful()) searches.push_back(std::move(search));
    if (progress) progress();
  }
  std::vector<Plan> plans;
  for (GridSearch& search : searches) {
    search.add_plans(std::min(kEffortPerGrid, kMostEffort / searches.size()), plans);
    if (progress) progress();
  }
  return plans;
}

}  // namespace baton::parallel
