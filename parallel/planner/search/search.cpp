#include "parallel/planner/search/search.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "parallel/planner/profiling/stage_benchmark.h"
#include "parallel/planner/search/divisions.h"
#include "parallel/planner/search/placement.h"

namespace baton::parallel {
namespace {

/// With more, a pipeline has little idle time left to lose.
constexpr int kMicroBatchesPerRank = 4;
constexpr std::size_t kBucketSizes[] = {std::size_t{32} << 20, 4 << 20, 512 << 10,
                                        std::size_t{1} << 30};

/// The search's effort is counted in simulated actions, and not in seconds, so that it repeats.
constexpr std::size_t kLeastEffort = 120'000;
constexpr std::size_t kEffortPerRank = 15'000;
constexpr std::size_t kMostEffort = 1'200'000;
/// Divisions whose estimate is this much worse than the best of their kind are not simulated.
constexpr double kHopelessRatio = 1.5;
/// Beyond this, a layer's positions are too few to keep the stages busy.
constexpr int kMostWavefrontStages = 8;
constexpr double kLeastWavefrontGain = 0.02;
/// A variant has to be this much faster than the plain plan that it comes from.
constexpr double kLeastGain = 0.005;

/// 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on.
std::set<int> ladder(int highest) {
  std::set<int> steps{1};
  for (int power = 2; power <= highest; power *= 2) {
    steps.insert(power);
    if (power / 2 * 3 <= highest) steps.insert(power / 2 * 3);
  }
  return steps;
}

/// The strategy that a job of this size can give.
std::optional<Strategy> nearest_strategy(const Constraints& constraints) {
  if (constraints.ranks == 1) return Strategy::kSingle;
  if (constraints.ranks == 2 && constraints.strategy == Strategy::kHybrid) {
    return Strategy::kPipeline;
  }
  return constraints.strategy;
}

int most_ranks(const Constraints& constraints) {
  return constraints.strategy == Strategy::kSingle ? 1 : constraints.ranks;
}

double with_margin(const Candidate& candidate) {
  return candidate.prediction.step_seconds + candidate.prediction.margin_seconds;
}

double megabytes(std::size_t bytes) {
  return static_cast<double>(bytes) / 1e6;
}

[[noreturn]] void refuse(const Workload& workload, const Constraints& constraints,
                         const std::string& smallest, const MemoryNeed& need, int ranks) {
  const BatchLimits& limits = workload.options.limits;
  throw NoPlanFits(
      fmt::format(
          "the model and its worst batch ({} sentences of {} and {} words) do not fit under any "
          "plan. "
          "{} needs {:.1f} MB on a device that has {:.1f} MB: {:.1f} MB for weights, gradients and "
          "optimiser state, and {:.1f} MB for activations",
          limits.sentences, limits.source_words, limits.target_words, smallest,
          megabytes(need.total()), megabytes(constraints.memory.for_each_of(ranks)),
          megabytes(need.parameters), megabytes(need.total() - need.parameters)),
      need);
}

class Search {
 public:
  Search(Predictor& predictor, const Constraints& constraints,
         const std::function<void()>& progress)
      : predictor_(predictor),
        model_(predictor.workload().model),
        constraints_(constraints),
        progress_(progress),
        effort_(std::min(kLeastEffort + kEffortPerRank * constraints.ranks, kMostEffort)) {}

  std::vector<Candidate> run(const std::vector<int>& counts) && {
    const bool tight = predictor_.stage_need(model_.all_blocks(), counts.front()).total() >
                       constraints_.memory.for_each_of(most_ranks(constraints_));
    propose(counts, tight ? &constraints_.memory : nullptr);
    try_proposals();
    if (fitting_.empty()) try_for_memory(counts.back());
    sort();
    for (const std::size_t place : best_of_each_kind(fitting_)) refine(fitting_[place]);
    sort();
    if (constraints_.wavefronts) add_wavefronts();
    if (std::ranges::all_of(fitting_, &Candidate::baseline)) {
      refuse(predictor_.workload(), constraints_,
             fmt::format("The smallest ({})", describe(smallest_->plan, model_)),
             smallest_->prediction.memory, smallest_->plan.ranks());
    }
    return std::move(fitting_);
  }

 private:
  using PlanKind = std::pair<int, Strategy>;

  bool allowed(const Plan& plan) const {
    int period = 1;
    for (const Stage& stage : plan.stages) period = std::lcm(period, stage.replicas);
    if (constraints_.micro_batches > 0 &&
        round_up(constraints_.micro_batches, period) != plan.micro_batches) {
      return false;
    }
    if (const std::optional<Strategy> strategy = nearest_strategy(constraints_)) {
      return plan.strategy() == strategy && plan.ranks() == most_ranks(constraints_);
    }
    return plan.ranks() == constraints_.ranks || rank_counts_.contains(plan.ranks());
  }

  Plan with_fixed_settings(Plan plan) const {
    plan.schedule = constraints_.schedule.value_or(plan.schedule);
    plan.sharded_update = constraints_.sharded_update.value_or(plan.sharded_update);
    plan.half_exchange = constraints_.half_exchange.value_or(plan.half_exchange);
    return plan;
  }

  void propose(const std::vector<int>& counts, const MemoryBudget* budget) {
    for (const int count : counts) {
      for (Division& division :
           promising_divisions(predictor_, most_ranks(constraints_), count, budget)) {
        if (!allowed(division.plan)) continue;
        proposals_[{division.plan.ranks(), division.plan.strategy()}].push_back(
            std::move(division));
      }
      if (progress_) progress_();
    }
    for (auto& entry : proposals_) std::ranges::stable_sort(entry.second, {}, &Division::estimate);
  }

  /// The kinds take turns, so that each gets its share of half the effort.
  void try_proposals() {
    std::set<PlanKind> served;
    for (std::size_t turn = 0, tried = 1; tried > 0; ++turn) {
      tried = 0;
      for (const auto& [kind, divisions] : proposals_) {
        if (turn >= divisions.size()) continue;
        const bool hopeless = divisions[turn].estimate > kHopelessRatio * divisions[0].estimate;
        if (served.contains(kind) ? hopeless || spent_ > effort_ / 2
                                  : turn > 0 && spent_ > effort_) {
          continue;
        }
        ++tried;
        for (const Plan& plan : schedules_of(divisions[turn].plan)) {
          if (try_plan(plan) || try_plan(sharded(plan))) served.insert(kind);
          if (spent_ > effort_ / 2) break;
        }
      }
    }
  }

  /// Gives the best chains the slices and shards that are asked for. Where there is a choice, plans
  /// of one stage stay as they are, as baselines: slices and shards would only slow them.
  void convert_chains() {
    const std::optional<Strategy> strategy = nearest_strategy(constraints_);
    std::vector<Plan> chains;
    std::vector<Candidate> baselines;
    for (const std::size_t place : best_of_each_kind(fitting_)) {
      if (strategy || fitting_[place].plan.stages.size() > 1) {
        chains.push_back(fitting_[place].plan);
      } else {
        baselines.emplace_back(fitting_[place]).baseline = true;
      }
    }
    if (chains.empty()) chains.push_back(smallest_->plan);
    fitting_ = std::move(baselines);
    smallest_.reset();
    for (const Plan& chain : chains) {
      Plan plan = with_slices_and_shards(chain, model_, std::max(constraints_.time_slices, 1),
                                         std::max(constraints_.softmax_shards, 1));
      validate(plan, model_);
      plan.timing = predictor_.timing_of(plan);
      try_plan(plan);
    }
  }

  /// Every way to make stages with equal replicas of the ranks, with the time that it has to beat.
  std::vector<Grid> grids() const {
    std::set<int> counts = rank_counts_;
    counts.insert(constraints_.ranks);
    std::vector<Grid> found;
    for (const int ranks : counts) {
      double rival = HUGE_VAL;
      for (const Candidate& one : fitting_) {
        if (one.baseline || one.plan.ranks() > ranks) continue;
        rival = std::min(rival, with_margin(one));
      }
      for (int stages = 2; stages <= std::min(ranks, kMostWavefrontStages); ++stages) {
        if (ranks % stages != 0) continue;
        Plan shape{.stages = std::vector<Stage>(stages, {.replicas = ranks / stages})};
        shape.micro_batches = round_up(std::max(constraints_.micro_batches, 1), ranks / stages);
        if (allowed(shape)) found.push_back({stages, ranks / stages, rival});
      }
    }
    return found;
  }

  /// A chain is the plainer plan, so a wavefront has to beat those of its kind clearly.
  bool beats_chains(const Candidate& wavefront) const {
    return std::ranges::none_of(fitting_, [&](const Candidate& one) {
      return !one.plan.is_wavefront() && one.plan.ranks() == wavefront.plan.ranks() &&
             one.plan.strategy() == wavefront.plan.strategy() &&
             with_margin(wavefront) > (1 - kLeastWavefrontGain) * with_margin(one);
    });
  }

  void add_wavefronts() {
    if (constraints_.needs_wavefront()) {
      convert_chains();
    } else if (constraints_.schedule == Schedule::kGPipe) {
      return;  // Only a chain runs all its forward passes first.
    }
    std::vector<Candidate> found;
    for (const Plan& plan : promising_wavefronts(predictor_, constraints_, grids(), progress_)) {
      std::optional<Candidate> one = predict_new(plan);
      if (!one) one = predict_new(sharded(plan));
      if (one && beats_chains(*one)) found.push_back(fitting_.emplace_back(*one));
    }
    // What is left to try is the exchange among replicas, and the best plans get the effort first.
    std::ranges::stable_sort(found, {}, with_margin);
    spent_ = effort_ - effort_ / 8;
    for (const std::size_t place : best_of_each_kind(found)) {
      if (replicated(found[place].plan)) refine(found[place]);
    }
    sort();
  }

  /// When nothing has fitted, these come nearest, and show how much is needed.
  void try_for_memory(int micro_batches) {
    proposals_.clear();
    // Tightening the budget step by step leads to the divisions that spread memory best.
    MemoryBudget budget{predictor_.stage_need(model_.all_blocks(), micro_batches).total() * 2};
    for (bool found = true; found; budget.bytes -= budget.bytes / 8 + 1) {
      auto looser = std::exchange(proposals_, {});
      propose({micro_batches}, &budget);
      found = !proposals_.empty();
      if (!found) proposals_ = std::move(looser);
    }
    for (const auto& entry : proposals_) {
      for (const Division& division : entry.second) try_plan(sharded(division.plan));
    }
    if (!proposals_.empty()) return;
    const Workload& workload = predictor_.workload();
    try_plan(sharded(balanced_plan(
        model_, workload.options.limits, constraints_.strategy.value_or(Strategy::kSingle),
        constraints_.ranks, constraints_.micro_batches, Schedule::k1F1B)));
  }

  static bool replicated(const Plan& plan) { return plan.ranks() > std::ssize(plan.stages); }

  static Plan sharded(Plan plan) {
    plan.sharded_update = replicated(plan);
    return plan;
  }

  static std::vector<Plan> schedules_of(Plan plan) {
    if (plan.stages.size() == 1) return {plan};
    std::vector<Plan> plans;
    for (const Schedule schedule : {Schedule::k1F1B, Schedule::kDeferred, Schedule::kGPipe}) {
      plan.schedule = schedule;
      plans.push_back(plan);
    }
    return plans;
  }

  std::vector<Plan> neighbours_of(const Plan& plan) const {
    std::vector<Plan> plans = plan.is_wavefront() ? std::vector<Plan>() : schedules_of(plan);
    if (replicated(plan)) {
      plans.emplace_back(plan).sharded_update ^= true;
      plans.emplace_back(plan).half_exchange ^= true;
      for (const std::size_t bytes : kBucketSizes) plans.emplace_back(plan).bucket_bytes = bytes;
    }
    for (std::size_t s = 1; s < plan.stages.size() && !plan.is_wavefront(); ++s) {
      const BlockRange before = plan.stages[s - 1].blocks.span();
      const BlockRange after = plan.stages[s].blocks.span();
      for (const int cut : {after.begin - 1, after.begin + 1}) {
        if (cut <= before.begin || cut >= after.end) continue;
        Plan& moved = plans.emplace_back(plan);
        moved.stages[s - 1].blocks = {before.begin, cut};
        moved.stages[s].blocks = {cut, after.end};
      }
    }
    return plans;
  }

  /// Changes one thing at a time, for as long as that helps.
  void refine(Candidate best) {
    for (bool improved = true; improved;) {
      improved = false;
      for (const Plan& plan : neighbours_of(best.plan)) {
        if (spent_ > effort_) return;
        const std::optional<Candidate> other = predict_new(plan);
        if (!other ||
            other->prediction.step_seconds > best.prediction.step_seconds * (1 - kLeastGain)) {
          continue;
        }
        best = fitting_.emplace_back(*other);
        improved = true;
        break;
      }
    }
  }

  /// Nothing if the plan has been seen before, or does not fit.
  std::optional<Candidate> predict_new(const Plan& wish) {
    const Plan plan = with_fixed_settings(wish);
    if (std::ranges::count(seen_, plan) > 0) return std::nullopt;
    seen_.push_back(plan);
    Candidate candidate{plan, predictor_.predict(plan)};
    spent_ += candidate.prediction.actions;
    if (progress_) progress_();
    const std::size_t bytes = candidate.prediction.memory.total();
    if (!smallest_ || bytes < smallest_->prediction.memory.total()) smallest_ = candidate;
    if (bytes > constraints_.memory.for_each_of(plan.ranks())) return std::nullopt;
    return candidate;
  }

  bool try_plan(const Plan& plan) {
    if (std::ranges::count(fitting_, with_fixed_settings(plan), &Candidate::plan) > 0) return true;
    const std::optional<Candidate> candidate = predict_new(plan);
    if (candidate) fitting_.push_back(*candidate);
    return candidate.has_value();
  }

  void sort() {
    std::ranges::stable_sort(fitting_, {},
                             [](const Candidate& one) { return one.prediction.step_seconds; });
  }

  Predictor& predictor_;
  const Model& model_;
  const Constraints& constraints_;
  const std::function<void()>& progress_;
  std::set<int> rank_counts_ = ladder(constraints_.ranks);
  std::size_t effort_;
  std::size_t spent_ = 0;
  std::map<PlanKind, std::vector<Division>> proposals_;
  std::vector<Plan> seen_;
  std::vector<Candidate> fitting_;
  std::optional<Candidate> smallest_;
};

}  // namespace

std::vector<int> micro_batch_counts(const Workload& workload, Device& device,
                                    const Constraints& constraints) {
  const int ranks = most_ranks(constraints);
  const std::optional<Strategy> strategy = nearest_strategy(constraints);
  const int period = strategy == Strategy::kData ? ranks : 1;
  std::set<int> counts;
  if (constraints.micro_batches > 0) {
    counts.insert(round_up(constraints.micro_batches, period));
    if (!strategy || strategy == Strategy::kHybrid) {
      for (const int replicas : ladder(ranks)) {
        counts.insert(round_up(constraints.micro_batches, replicas));
      }
      counts.insert(round_up(constraints.micro_batches, ranks));
    }
    return {counts.begin(), counts.end()};
  }

  // More would not make a micro-batch any smaller, once it has been padded.
  const BatchLimits& limits = workload.options.limits;
  const int padded =
      workload.packer(limits.sentences, {}, device.info()).largest_shape(limits).sentences;
  const int finest = std::min(ceil_div(limits.sentences, padded), kMaxMicroBatches / 2);
  const bool tight = !fits_alone(workload, device, 1, constraints.memory.for_each_of(ranks));
  const int highest = tight ? finest : std::min(finest, kMicroBatchesPerRank * ranks);
  for (const int count : ladder(highest)) {
    // Thirds serve only plans with three replicas, or with little room.
    if (count % 3 != 0 || ranks >= 3 || tight) counts.insert(round_up(count, period));
  }
  for (int count = ranks; count <= std::max(highest, ranks); count *= 2) counts.insert(count);
  if (tight) counts.insert(round_up(finest, period));
  return {counts.begin(), counts.end()};
}

std::vector<Candidate> search(Predictor& predictor, const Constraints& constraints,
                              const std::vector<int>& counts,
                              const std::function<void()>& progress) {
  return Search(predictor, constraints, progress).run(counts);
}

void refuse_oversized_block(const Workload& workload, Device& device,
                            const Constraints& constraints, int micro_batches) {
  MemoryNeed largest;
  std::string name;
  for (int b = 0; b < workload.model.block_count(); ++b) {
    const MemoryNeed need = stage_memory(workload, device, {b, b + 1}, micro_batches);
    if (need.total() <= largest.total()) continue;
    largest = need;
    name = workload.model.block(b).name();
  }
  refuse(
      workload, constraints,
      fmt::format("Even alone, and on one of {} micro-batches, the block {}", micro_batches, name),
      largest, 1);
}

}  // namespace baton::parallel
