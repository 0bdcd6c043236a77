// Places a wavefront's blocks by annealing. A layout is judged by its list schedule first, and the
// best ones are then improved further under the simulator.

#include "parallel/planner/search/placement.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <random>
#include <set>
#include <span>
#include <utility>

#include "parallel/planner/search/layouts.h"

namespace baton::parallel {
namespace {

constexpr int kSliceCounts[] = {1, 2, 3, 4, 5, 6, 8, 10, 12, 15};
constexpr int kUsualSlices = 4;

/// Effort is counted in scheduled passes and transfers, and not in seconds, so that it repeats.
constexpr std::size_t kFullEffort = 30'000'000;
/// Many ranks have many grids to simulate, and wavefronts seldom win there.
constexpr int kManyRanks = 16;
constexpr std::size_t kEffortForManyRanks = 8'000'000;
/// A CPU's times scatter by more than a long search would gain.
constexpr std::size_t kEffortForCpus = 1'000'000;
/// A small model has few layouts worth a look: this many for each pair of a unit and a stage.
constexpr int kMovesPerChoice = 100;
/// At the start of an annealing, a move may lengthen the step by up to this share.
constexpr double kFirstTolerance = 0.04;
/// Each round gets an equal part of the effort. The first ones anneal the searches that are within
/// these ratios of the step to beat, the next ones only the leaders, and the last is the
/// simulator's.
constexpr double kRoundRatios[] = {1.6, 1.15};
constexpr std::size_t kLeaderCounts[] = {6, 3, 2};
constexpr double kPolishRatio = 1.06;
/// A search that has ended this far behind its grid's rival gives no plan.
constexpr double kHopelessRatio = 1.3;
/// The simulator sees so many of the best estimates, and then tries moves from the best of them.
constexpr std::size_t kShortlist = 16;
/// It is spared moves whose estimate is worse by this ratio.
constexpr double kDoubtfulRatio = 1.03;
constexpr int kPlansPerGrid = 2;

/// Searches the layouts of one grid with one number of shards and of micro-batches.
class LayoutSearch {
 public:
  /// `slice_counts` ascend.
  LayoutSearch(Layouts layouts, std::vector<int> slice_counts)
      : layouts_(std::move(layouts)), slice_counts_(std::move(slice_counts)) {
    if (layouts_.units() < grid().stages) return;
    for (const int slices : slice_counts_) {
      if (slices > kUsualSlices && slices != slice_counts_.front()) break;
      // The encoder's last stage has attention's memory, so the decoder begins there or next to it.
      for (Layout layout : {layouts_.dealt(slices), layouts_.in_runs(slices, grid().stages - 1),
                            layouts_.in_runs(slices, 0)}) {
        keep_if_better(layout, layouts_.estimate(layout));
        layout.relay = true;
        if (slices > 1) keep_if_better(layout, layouts_.estimate(layout));
      }
    }
  }

  const Grid& grid() const { return layouts_.grid(); }
  /// Of the best layout so far. Infinite if there can be none.
  double seconds() const { return seconds_; }

  /// Walks on from the best layout, and accepts ever less of a loss on the way.
  void anneal(std::size_t effort) {
    const std::size_t before = layouts_.effort();
    const double moves = kMovesPerChoice * layouts_.units() * grid().stages;
    Layout present = best_;
    double present_seconds = seconds_;
    for (int move = 0;; ++move) {
      const double done = std::max(move / moves, static_cast<double>(layouts_.effort() - before) /
                                                     static_cast<double>(effort));
      if (done >= 1) return;
      Layout next = neighbour_of(present);
      const double seconds = layouts_.estimate(next);
      const double luck = draw(1000) / 1000.0;
      if (seconds > present_seconds * (1 + kFirstTolerance * (1 - done) * luck * luck)) continue;
      keep_if_better(next, seconds);
      present = std::move(next);
      present_seconds = seconds;
    }
  }

  /// From here on, `seconds` are the simulator's.
  void polish(std::size_t effort) {
    const std::size_t end = layouts_.effort() + effort;
    seconds_ = HUGE_VAL;
    for (const Layout& layout : layouts_.ranking(kShortlist)) {
      keep_if_better(layout, layouts_.simulate(layout));
      if (layouts_.effort() > end - effort / 2) break;
    }
    const int moves = kMovesPerChoice * layouts_.units() * grid().stages / 4;
    for (int move = 0; move < moves && layouts_.effort() < end; ++move) {
      const Layout next = neighbour_of(best_);
      if (layouts_.estimate(next) > kDoubtfulRatio * layouts_.estimate(best_)) continue;
      keep_if_better(next, layouts_.simulate(next));
    }
  }

  Plan best_plan() { return layouts_.plan_for(best_); }

  /// The best layout with the next fewer and the next more slices. What a slice costs is the least
  /// certain part of a prediction, so trials should see them too.
  std::vector<Plan> plans_with_other_slices() {
    std::vector<Plan> plans;
    for (const int step : {-1, 1}) {
      const Layout other = with_other_slices(best_, step);
      if (other != best_) plans.push_back(layouts_.plan_for(other));
    }
    return plans;
  }

 private:
  /// The standard's distributions differ between libraries, but its generators do not.
  int draw(std::size_t count) { return static_cast<int>(random_() % count); }

  void keep_if_better(const Layout& layout, double seconds) {
    if (seconds >= seconds_) return;
    best_ = layout;
    seconds_ = seconds;
  }

  Layout with_other_slices(Layout layout, int step) const {
    const auto place = std::ranges::find(slice_counts_, layout.time_slices) - slice_counts_.begin();
    layout.time_slices =
        slice_counts_[std::clamp<std::ptrdiff_t>(place + step, 0, std::ssize(slice_counts_) - 1)];
    return layout;
  }

  Layout neighbour_of(Layout layout) {
    const std::span<int> stages(layout.stages);
    const int unit = draw(stages.size());
    const int own = stages[unit];
    const int other = (own + 1 + draw(grid().stages - 1)) % grid().stages;
    const int choice = draw(20);
    if (choice < 6) {
      stages[unit] = other;
    } else if (choice < 11) {
      std::swap(stages[unit], stages[draw(stages.size())]);
    } else if (choice < 14) {
      // Neighbours move together, since parting them would cost a transfer.
      const std::size_t count = std::min<std::size_t>(2 + draw(2), stages.size() - unit);
      std::ranges::fill(stages.subspan(unit, count), other);
    } else if (choice < 17) {
      // Two stages trade all that they hold of the decoder, or from some unit on.
      for (int& stage : stages.subspan(draw(2) == 0 ? layouts_.first_decoder_unit() : unit)) {
        if (stage == own || stage == other) stage = own + other - stage;
      }
    } else if (choice < 19) {
      layout = with_other_slices(layout, 2 * draw(2) - 1);
    } else {
      layout.relay = !layout.relay;
    }
    return renumbered(std::move(layout));
  }

  Layouts layouts_;
  std::vector<int> slice_counts_;
  std::mt19937 random_{1};
  Layout best_;
  double seconds_ = HUGE_VAL;
};

std::set<int> shard_counts(const Workload& workload, const Constraints& constraints,
                           const Grid& grid) {
  if (constraints.softmax_shards > 0) return {constraints.softmax_shards};
  const int most = std::min(grid.stages, workload.model.config().target_vocabulary);
  return {1, 2, std::min(3, most), most};
}

/// Micro-batches for each replica.
std::vector<int> turn_counts(const Workload& workload, const Constraints& constraints,
                             const Grid& grid) {
  if (constraints.micro_batches > 0) return {ceil_div(constraints.micro_batches, grid.replicas)};
  std::vector<int> counts{1};
  if (workload.sentences() >= 2 * grid.replicas) counts.push_back(2);
  if (workload.sentences() >= 4 && grid.replicas == 1) counts.push_back(4);
  return counts;
}

std::vector<int> slice_counts(const Workload& workload, const Constraints& constraints,
                              int micro_batches) {
  std::vector<int> counts{constraints.time_slices};
  if (constraints.time_slices == 0) {
    counts.assign(std::begin(kSliceCounts), std::end(kSliceCounts));
    std::erase_if(counts,
                  [&](int count) { return count > std::max(workload.positions() / 2, 1.0); });
  }
  std::erase_if(counts, [&](int count) { return count * micro_batches > kMaxMicroBatches; });
  return counts;
}

std::size_t effort_for(const Predictor& predictor, const Constraints& constraints) {
  if (predictor.profile().compute_capability == 0) return kEffortForCpus;
  return constraints.ranks < kManyRanks ? kFullEffort : kEffortForManyRanks;
}

std::pair<int, int> shape_of(const LayoutSearch& search) {
  return {search.grid().stages, search.grid().replicas};
}

/// The fastest first, those within `ratio` both of their grid's rival and of the best search on
/// their grid.
std::vector<LayoutSearch*> hopeful(std::deque<LayoutSearch>& searches, double ratio) {
  std::map<std::pair<int, int>, double> to_beat;
  for (const LayoutSearch& search : searches) {
    double& least =
        to_beat.try_emplace(shape_of(search), search.grid().rival_seconds).first->second;
    least = std::min(least, search.seconds());
  }
  std::vector<LayoutSearch*> found;
  for (LayoutSearch& search : searches) {
    if (search.seconds() < ratio * to_beat[shape_of(search)]) found.push_back(&search);
  }
  std::ranges::stable_sort(found, {}, &LayoutSearch::seconds);
  return found;
}

std::vector<Plan> best_plans(std::deque<LayoutSearch>& searches) {
  const std::vector<LayoutSearch*> order = hopeful(searches, kHopelessRatio);
  std::vector<Plan> plans;
  if (!order.empty()) plans = order.front()->plans_with_other_slices();
  std::map<std::pair<int, int>, int> taken;
  for (LayoutSearch* search : order) {
    if (++taken[shape_of(*search)] <= kPlansPerGrid) plans.push_back(search->best_plan());
  }
  return plans;
}

}  // namespace

std::vector<Plan> promising_wavefronts(Predictor& predictor, const Constraints& constraints,
                                       const std::vector<Grid>& grids,
                                       const std::function<void()>& progress) {
  const Workload& workload = predictor.workload();
  const Schedule schedule = constraints.schedule.value_or(Schedule::kDeferred);
  std::deque<LayoutSearch> searches;
  for (const Grid& grid : grids) {
    for (const int shards : shard_counts(workload, constraints, grid)) {
      for (const int turns : turn_counts(workload, constraints, grid)) {
        searches.emplace_back(Layouts(predictor, schedule, grid, shards, turns),
                              slice_counts(workload, constraints, turns * grid.replicas));
      }
    }
    if (progress) progress();
  }
  const std::size_t effort =
      effort_for(predictor, constraints) / (std::size(kRoundRatios) + std::size(kLeaderCounts) + 1);
  const auto run_round = [&](void (LayoutSearch::*work)(std::size_t), double ratio,
                             std::size_t most) {
    std::vector<LayoutSearch*> chosen = hopeful(searches, ratio);
    chosen.resize(std::min(chosen.size(), most));
    for (LayoutSearch* search : chosen) {
      (search->*work)(effort / chosen.size());
      if (progress) progress();
    }
  };
  for (const double ratio : kRoundRatios) run_round(&LayoutSearch::anneal, ratio, SIZE_MAX);
  for (const std::size_t most : kLeaderCounts) run_round(&LayoutSearch::anneal, kPolishRatio, most);
  run_round(&LayoutSearch::polish, kPolishRatio, SIZE_MAX);
  return best_plans(searches);
}

}  // namespace baton::parallel
