#include "parallel/planner/search/layouts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "parallel/plan/list_schedule.h"

namespace baton::parallel {
namespace {

/// More micro-batches on each replica tell nothing new about a layout.
constexpr int kMostTurns = 4;
/// A block with less than this share of the work starts beside the block that reads it.
constexpr double kLightShare = 0.02;
/// Of two layouts that are equally fast, the one with fewer transfers has less to go wrong.
constexpr double kShareForTransfer = 1e-4;
/// What compiling and simulating a pass costs, over scheduling it.
constexpr std::size_t kSimulationEffort = 12;

}  // namespace

Layout renumbered(Layout layout) {
  std::vector<int> seen;
  for (int& stage : layout.stages) {
    if (std::ranges::count(seen, stage) == 0) seen.push_back(stage);
    stage = static_cast<int>(std::ranges::find(seen, stage) - seen.begin());
  }
  return layout;
}

Layouts::Layouts(Predictor& predictor, Schedule schedule, const Grid& grid, int softmax_shards,
                 int turns)
    : predictor_(predictor),
      schedule_(schedule),
      grid_(grid),
      softmax_shards_(softmax_shards),
      turns_(turns),
      model_(predictor.workload().model.with_softmax_shards(softmax_shards)) {
  find_units();
}

void Layouts::find_units() {
  std::vector<std::set<ParameterId>> parameters;  // By unit.
  for (int b = 0; b < model_.block_count(); ++b) {
    const std::vector<ParameterId>& own = model_.block(b).parameters();
    const auto shares = [&](const std::set<ParameterId>& others) {
      return std::ranges::find_first_of(own, others) != own.end();
    };
    const std::size_t u = std::ranges::find_if(parameters, shares) - parameters.begin();
    if (u == units_.size()) {
      units_.emplace_back();
      parameters.emplace_back();
    }
    units_[u].blocks.push_back(b);
    parameters[u].insert(own.begin(), own.end());
  }
  const double words = predictor_.workload().words() / 2;
  for (std::size_t u = 0; u < units_.size(); ++u) {
    for (const ParameterId id : parameters[u]) {
      const ParameterSpec& spec = model_.parameters()[id];
      const double rows = spec.table ? std::min<double>(spec.trainable_rows, words) : spec.rows;
      units_[u].update_seconds += predictor_.update_seconds(model_, id);
      units_[u].gradient_bytes += rows * spec.cols * sizeof(float);
    }
  }
}

int Layouts::first_decoder_unit() const {
  return static_cast<int>(std::ranges::count_if(units_, [&](const Unit& unit) {
    return unit.blocks.front() < model_.parts().first_decoder_block;
  }));
}

const Layouts::Form& Layouts::form_of(int time_slices) {
  if (const auto known = forms_.find(time_slices); known != forms_.end()) return known->second;
  Plan plan{.stages = std::vector<Stage>(grid_.stages, {.replicas = grid_.replicas}),
            .micro_batches = turns_ * grid_.replicas,
            .schedule = schedule_,
            .time_slices = time_slices,
            .softmax_shards = softmax_shards_};
  plan.timing = predictor_.timing_of(plan);
  return forms_.emplace(time_slices, Form{PassGraph(model_, time_slices), std::move(plan)})
      .first->second;
}

std::vector<double> Layouts::work_of_units(int time_slices) {
  const Timing& timing = form_of(time_slices).plan.timing;
  std::vector<double> work(units_.size());
  for (std::size_t u = 0; u < units_.size(); ++u) {
    for (const int b : units_[u].blocks) {
      work[u] += std::accumulate(timing.passes[b].begin(), timing.passes[b].end(), 0.0);
    }
  }
  return work;
}

Layout Layouts::in_runs(int time_slices, int shift) {
  const std::vector<double> work = work_of_units(time_slices);
  Layout layout{std::vector<int>(units_.size()), time_slices};
  const auto cut = [&](int begin, int end, int first_stage) {
    const double total = std::accumulate(work.begin() + begin, work.begin() + end, 0.0);
    double before = 0;
    for (int u = begin; u < end; ++u) {
      const double middle = total > 0 ? (before + work[u] / 2) / total : 0;
      const int run = std::min(static_cast<int>(middle * grid_.stages), grid_.stages - 1);
      layout.stages[u] = (first_stage + run) % grid_.stages;
      before += work[u];
    }
  };
  cut(0, first_decoder_unit(), 0);
  cut(first_decoder_unit(), units(), shift);
  return renumbered(std::move(layout));
}

Layout Layouts::dealt(int time_slices) {
  const std::vector<double> work = work_of_units(time_slices);
  const double light = kLightShare * std::accumulate(work.begin(), work.end(), 0.0);
  std::vector<int> order(units_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](int u) { return work[u]; });

  std::vector<int> stages(units_.size(), kNone);
  std::vector<std::array<double, 2>> loads(grid_.stages);
  for (int turn = 0; turn < std::ssize(order); ++turn) {
    const int u = order[turn];
    if (turn >= grid_.stages && work[u] < light) break;
    const int half = units_[u].blocks.back() < model_.parts().first_decoder_block ? 0 : 1;
    const auto lightest = std::ranges::min_element(
        loads, {}, [&](const auto& load) { return std::pair(load[half], load[1 - half]); });
    stages[u] = turn < grid_.stages ? turn : static_cast<int>(lightest - loads.begin());
    loads[stages[u]][half] += work[u];
  }
  int neighbour = stages[order.front()];
  for (std::size_t u = units_.size(); u-- > 0;) {
    if (stages[u] == kNone) stages[u] = neighbour;
    neighbour = stages[u];
  }
  return renumbered({stages, time_slices});
}

std::vector<Stage> Layouts::stages_of(const Layout& layout, int replicas) const {
  std::vector<Stage> stages;
  std::vector<int> blocks;
  for (int stage = 0; stage < grid_.stages; ++stage) {
    blocks.clear();
    for (std::size_t u = 0; u < units_.size(); ++u) {
      if (layout.stages[u] != stage) continue;
      for (const int b : units_[u].blocks) blocks.push_back(b);
    }
    std::ranges::sort(blocks);
    stages.push_back({BlockSet::of(blocks), replicas});
  }
  return stages;
}

Plan Layouts::plan_for(const Layout& layout) {
  Plan plan = form_of(layout.time_slices).plan;
  plan.stages = stages_of(layout, grid_.replicas);
  plan.relay = layout.relay;
  return plan;
}

Layouts::Verdict Layouts::judge(const Layout& layout) {
  const Plan sample{.stages = stages_of(layout, 1),
                    .micro_batches = std::min(turns_, kMostTurns),
                    .schedule = schedule_,
                    .time_slices = layout.time_slices,
                    .relay = layout.relay};
  if (std::ranges::any_of(sample.stages, [](const Stage& one) { return one.blocks.empty(); })) {
    return {.estimate = HUGE_VAL, .simulated = HUGE_VAL};
  }
  // A step is timed from one sum of the norm to the next, so each stage begins with its update.
  std::vector<double> update_ms(grid_.stages);
  std::vector<double> bytes(grid_.stages);
  const double repeats = static_cast<double>(turns_) / sample.micro_batches;
  for (std::size_t u = 0; u < units_.size(); ++u) {
    update_ms[layout.stages[u]] += 1e3 * units_[u].update_seconds / repeats;
    bytes[layout.stages[u]] += units_[u].gradient_bytes;
  }
  // About half of the exchange among replicas hides behind nothing.
  double exchange = 0;
  for (int stage = 0; stage < grid_.stages && grid_.replicas > 1; ++stage) {
    Group group(grid_.replicas);
    std::iota(group.begin(), group.end(), stage * grid_.replicas);
    exchange =
        std::max(exchange, predictor_.topology().all_reduce_seconds(group, bytes[stage]) / 2);
  }
  const Form& form = form_of(layout.time_slices);
  const Timetable timetable = list_schedule(form.graph, sample, form.plan.timing, update_ms);
  const double transfers = repeats * timetable.most_transfers;
  const double step = std::max(repeats * timetable.length / 1e3 + exchange,
                               transfers * predictor_.topology().host_seconds);
  // Relaying counts as one transfer more, so that it is off wherever it changes nothing.
  const double routes = static_cast<double>(timetable.routes.size()) + (layout.relay ? 1 : 0);
  const double margin =
      step * kShareForTransfer * routes + transfers * predictor_.margin_per_transfer();
  return {.estimate = step + margin, .margin = margin, .effort = timetable.effort};
}

Layouts::Verdict& Layouts::verdict_on(const Layout& layout) {
  const auto [known, fresh] = verdicts_.try_emplace(layout);
  if (fresh) {
    known->second = judge(layout);
    effort_ += known->second.effort;
  }
  return known->second;
}

double Layouts::estimate(const Layout& layout) {
  return verdict_on(layout).estimate;
}

double Layouts::simulate(const Layout& layout) {
  Verdict& verdict = verdict_on(layout);
  if (verdict.simulated == 0) {
    verdict.simulated = predictor_.step_seconds(plan_for(layout)) + verdict.margin;
    effort_ += kSimulationEffort * verdict.effort * grid_.replicas * ceil_div(turns_, kMostTurns);
  }
  return verdict.simulated;
}

std::vector<Layout> Layouts::ranking(std::size_t most) const {
  std::vector<std::pair<double, const Layout*>> order;
  for (const auto& [layout, verdict] : verdicts_) {
    if (verdict.estimate < HUGE_VAL) order.emplace_back(verdict.estimate, &layout);
  }
  std::ranges::stable_sort(order, {}, [](const auto& one) { return one.first; });
  std::vector<Layout> best;
  for (std::size_t place = 0; place < std::min(most, order.size()); ++place) {
    best.push_back(*order[place].second);
  }
  return best;
}

}  // namespace baton::parallel
