#include "src/plan/planning.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "src/base/console.h"
#include "src/base/json.h"
#include "src/plan/forecast.h"
#include "src/plan/kernel_advice.h"
#include "src/settings/machine.h"

namespace baton::plan {
namespace {

using parallel::Candidate;
using parallel::Constraints;

/// A saved profile serves other clusters, so it covers sizes that this job has no use for.
constexpr int kRanksToSaveFor = 8;
/// A smaller gain is not worth mentioning a setting for.
constexpr double kNotableRatio = 0.95;
/// More devices pay from this speed-up on.
constexpr double kPayingSpeedUp = 1.3;
/// The search for a batch at which they do ends at this many times the present one, or this size.
constexpr int kMostBatchFactor = 64;
constexpr double kLargestBatch = 8192;

std::string remedy(const parallel::MemoryNeed& need, const Constraints& constraints) {
  std::string text =
      need.slot * need.slots > need.parameters
          ? "Lower --src_max_len, --tgt_max_len, or --batch_size or --batch_tokens"
          : "Lower --num_units or the size of the vocabularies (a smaller --batch_size would gain "
            "little)";
  text += ", or offer more devices or more memory";
  if (constraints.micro_batches > 0) text += ", or raise --micro_batches";
  if (constraints.strategy && constraints.ranks > 1) text += ", or leave out --strategy";
  return text;
}

/// Each with its sentences `factor` times over.
std::vector<parallel::SampleBatch> enlarged(std::span<const parallel::SampleBatch> batches,
                                            int factor) {
  std::vector<parallel::SampleBatch> larger;
  for (const parallel::SampleBatch& batch : batches) {
    std::vector<SentencePair> pairs;
    for (int i = 0; i < factor; ++i)
      pairs.insert(pairs.end(), batch.pairs().begin(), batch.pairs().end());
    larger.emplace_back(pairs);
  }
  return larger;
}

void sort_by_prediction(std::vector<Candidate>& candidates) {
  std::ranges::stable_sort(candidates, {},
                           [](const Candidate& one) { return one.prediction.step_seconds; });
}

}  // namespace

Constraints constraints_of(const settings::Settings& settings, int ranks,
                           parallel::MemoryBudget memory) {
  memory.limit = settings::memory_limit(settings);
  Constraints constraints{
      .ranks = ranks, .micro_batches = settings.micro_batches, .memory = memory};
  if (settings.strategy != "auto") {
    constraints.strategy = settings::choice<parallel::Strategy>("strategy", settings.strategy);
  }
  if (settings.schedule != "auto") {
    constraints.schedule = settings::choice<parallel::Schedule>("schedule", settings.schedule);
  }
  if (settings.origins.contains("sharded_update")) {
    constraints.sharded_update = settings.sharded_update;
  }
  constraints.half_exchange = settings.gradient_exchange == "half";
  if (settings.gradient_exchange == "auto") constraints.half_exchange.reset();
  constraints.time_slices = settings.time_slices;
  constraints.softmax_shards = settings.softmax_shards;
  constraints.wavefronts = settings.time_slices != 1 || settings.softmax_shards != 1;
  return constraints;
}

int fewest_micro_batches(const parallel::Workload& workload, Device& device,
                         const Constraints& constraints) {
  const std::vector<int> counts = parallel::micro_batch_counts(workload, device, constraints);
  const auto fits = [&](int count) {
    return parallel::fits_alone(workload, device, count, constraints.memory.for_each_of(1));
  };
  const auto found = std::ranges::find_if(counts, fits);
  return found != counts.end() ? *found : counts.back();
}

void notice_overruled(const settings::Settings& settings, std::string_view stronger,
                      std::initializer_list<std::string_view> flags) {
  for (const std::string_view flag : flags) {
    if (!settings.origins.contains(flag)) continue;
    report::notice(fmt::format("--{} has no effect with {}", flag, stronger));
  }
}

parallel::Profile read_profile(const std::string& file) {
  const std::string text = store::read_json_text(file);
  try {
    return parallel::profile_from_json(text);
  } catch (const std::invalid_argument& failure) {
    throw std::invalid_argument(fmt::format("--profile={}: {}", file, failure.what()));
  }
}

void require_same_subject(const parallel::Profile& profile, const std::string& file,
                          const parallel::Workload& workload) {
  const std::string subject = workload.subject();
  if (profile.subject == subject &&
      std::ssize(profile.sizes.begin()->second.blocks) == workload.model.block_count()) {
    return;
  }
  throw std::invalid_argument(fmt::format(
      "--profile={} is of another model or precision. It has {:.300}; the flags give {}", file,
      profile.subject, subject));
}

PlanSearch::PlanSearch(const settings::Settings& settings, const parallel::Workload& workload,
                       Device& device, const Constraints& constraints, bool thorough)
    : settings_(settings),
      workload_(workload),
      device_(device),
      constraints_(constraints),
      alone_{.memory = constraints.memory},
      thorough_(thorough),
      given_(settings::check_plan_flags(settings, workload.model, workload.options.limits,
                                        constraints.ranks)) {
  const bool alone = constraints.ranks == 1 || constraints.strategy == parallel::Strategy::kSingle;
  if (alone && constraints.micro_batches == 0) {
    alone_.micro_batches = fewest_micro_batches(workload, device, alone_);
    // If nothing fits, a free search says so best.
    if (parallel::fits_alone(workload, device, alone_.micro_batches,
                             constraints.memory.for_each_of(1))) {
      constraints_.micro_batches = alone_.micro_batches;
    }
  }
}

std::vector<int> PlanSearch::counts_to_profile() const {
  std::set<int> counts;
  const auto add = [&](const Constraints& constraints) {
    for (const int count : parallel::micro_batch_counts(workload_, device_, constraints)) {
      counts.insert(count);
    }
  };
  add(constraints_);
  if (thorough_) add({.memory = constraints_.memory});
  if (given_) counts.insert(given_->micro_batches);
  if (!settings_.save_profile.empty() && device_.info().asynchronous) {
    add({.ranks = kRanksToSaveFor, .memory = constraints_.memory});
  }
  return {counts.begin(), counts.end()};
}

bool PlanSearch::needs_slice_times() const {
  if (given_) return given_->time_slices > 1;
  if (!constraints_.wavefronts || constraints_.time_slices == 1) return false;
  return constraints_.ranks > 1 || constraints_.time_slices > 1 || !settings_.save_profile.empty();
}

void PlanSearch::search(const parallel::Profile& profile, const parallel::Topology& topology,
                        const std::function<void()>& progress) {
  const std::vector<int> counts = parallel::micro_batch_counts(workload_, device_, constraints_);
  try {
    if (profile.sizes.empty()) {
      parallel::refuse_oversized_block(workload_, device_, constraints_, counts.back());
    }
    predictor_.emplace(workload_, device_, profile, topology);
    for (Candidate& one : parallel::search(*predictor_, constraints_, counts, progress)) {
      (one.baseline ? baselines_ : candidates_).push_back(std::move(one));
    }
  } catch (const parallel::NoPlanFits& failure) {
    throw OutOfMemory(fmt::format("{}. {}", failure.what(), remedy(failure.need, constraints_)));
  }
  if (!given_ || std::ranges::count(candidates_, *given_, &Candidate::plan) > 0) return;
  candidates_.push_back({*given_, predictor_->predict(*given_)});
  sort_by_prediction(candidates_);
}

void PlanSearch::conclude(Planning& planning, int more) {
  const parallel::Plan choice = given_ ? *given_ : candidates_[parallel::choose(candidates_)].plan;
  candidates_.insert(candidates_.end(), baselines_.begin(), baselines_.end());
  sort_by_prediction(candidates_);
  const std::size_t chosen =
      std::ranges::find(candidates_, choice, &Candidate::plan) - candidates_.begin();
  const std::size_t plain = parallel::plainest(candidates_);
  const std::vector<std::size_t> best = parallel::best_of_each_kind(candidates_);
  for (std::size_t place = 0; place < candidates_.size(); ++place) {
    const Candidate& candidate = candidates_[place];
    const bool needed = place == chosen || candidate.trial_seconds ||
                        std::ranges::count(best, place) > 0 ||
                        (place == plain && candidate.plan.ranks() == 1);
    if (!needed && more-- <= 0) continue;
    if (place == chosen) planning.chosen = planning.finalists.size();
    planning.finalists.push_back(finalist(candidate));
  }
  planning.devices = constraints_.ranks;
  planning.precision = workload_.options.precision_name();
  planning.sentences = workload_.sentences();
  planning.words = workload_.words();
  if (given_) {
    planning.fixed_by = "--plan";
  } else if (constraints_.strategy && constraints_.ranks > 1) {
    planning.fixed_by = "--strategy=" + settings_.strategy;
  } else if (constraints_.time_slices > 1) {
    planning.fixed_by = fmt::format("--time_slices={}", constraints_.time_slices);
  } else if (constraints_.softmax_shards > 1) {
    planning.fixed_by = fmt::format("--softmax_shards={}", constraints_.softmax_shards);
  }
  planning.steps = settings_.num_train_steps;
  planning.kernel_advice = advise_on_kernels(settings_, workload_, device_.info(), choice);
  add_context(planning);
  if (thorough_ && planning.fixed_by.empty()) find_break_even(planning);
}

/// Doubles the batch until one of the finalists on several devices pays.
void PlanSearch::find_break_even(Planning& planning) {
  if (planning.devices == 1 || !planning.one_device ||
      planning.one_device->prediction.step_seconds >=
          kPayingSpeedUp * planning.finalists.front().prediction.step_seconds) {
    return;
  }
  // The best of each strategy, and data parallelism on every number of ranks.
  std::vector<parallel::Plan> plans;
  std::set<parallel::Strategy> seen{parallel::Strategy::kSingle};
  std::set<int> counts{1};
  for (const Finalist& one : planning.finalists) {
    const parallel::Strategy strategy = one.plan.strategy();
    if (!seen.insert(strategy).second && strategy != parallel::Strategy::kData) continue;
    plans.push_back(one.plan);
    counts.insert(one.plan.micro_batches);
  }
  for (int factor = 2; factor <= kMostBatchFactor && factor * planning.sentences <= kLargestBatch;
       factor *= 2) {
    const std::vector<parallel::SampleBatch> batches = enlarged(workload_.batches, factor);
    parallel::Workload larger{workload_.model, workload_.options, batches};
    larger.options.limits.sentences *= factor;
    larger.options.limits.positions *= factor;
    parallel::Profile profile = predictor_->profile();
    if (planning.block_times == Source::kCardModel) {
      profile.sizes = modelled_profile(larger, device_, {counts.begin(), counts.end()}).sizes;
    }
    parallel::Predictor predictor(larger, device_, profile, predictor_->topology());
    const double alone = predictor.step_seconds({.stages = {{workload_.model.all_blocks()}}});
    BreakEven best{.sentences = static_cast<int>(std::lround(larger.sentences()))};
    for (const parallel::Plan& plan : plans) {
      const double speed_up = alone / predictor.step_seconds(plan);
      if (speed_up <= best.speed_up) continue;
      best = {speed_up >= kPayingSpeedUp, best.sentences, plan.ranks(), speed_up};
    }
    if (best.devices > 0) planning.break_even = best;
    if (best.found) return;
  }
}

Finalist PlanSearch::finalist(const Candidate& candidate) {
  return {candidate, predictor_->break_down(candidate.plan)};
}

std::optional<Candidate> PlanSearch::best_under(const Constraints& constraints) {
  try {
    const std::vector<int> counts = parallel::micro_batch_counts(workload_, device_, constraints);
    return parallel::search(*predictor_, constraints, counts).front();
  } catch (const OutOfMemory&) {
    return std::nullopt;
  }
}

void PlanSearch::add_context(Planning& planning) {
  const bool searched = !constraints_.strategy || constraints_.ranks == 1 ||
                        constraints_.strategy == parallel::Strategy::kSingle;
  const auto lone = std::ranges::find(planning.finalists, 1,
                                      [](const Finalist& one) { return one.plan.ranks(); });
  if (planning.choice().plan.ranks() == 1) {
    planning.one_device = planning.choice();
  } else if (lone != planning.finalists.end()) {
    planning.one_device = *lone;
  } else if (searched || thorough_) {
    const std::optional<Candidate> best = searched ? std::nullopt : best_under(alone_);
    if (best) planning.one_device = finalist(*best);
    planning.one_device_is_too_small = !best;
  }

  const parallel::Profile& profile = predictor_->profile();
  if (profile.sizes.contains(workload_.sentences()) &&
      profile.sizes.contains(workload_.sentences() / 2)) {
    const auto seconds = [&](int micro_batches) {
      const parallel::PassTimes& passes = predictor_->passes(micro_batches);
      return passes.seconds(parallel::Action::Kind::kForward, workload_.model.all_blocks()) +
             passes.seconds(parallel::Action::Kind::kBackward, workload_.model.all_blocks());
    };
    planning.half_batch_share = seconds(2) / seconds(1);
  }

  if (given_ || settings_.origins.contains("gradient_exchange")) return;
  double least = kNotableRatio * planning.finalists.front().prediction.step_seconds;
  for (const Finalist& one : planning.finalists) {
    // Halving the traffic cannot save more than the whole exchange.
    if (one.prediction.step_seconds - one.breakdown.exchange > least) continue;
    parallel::Plan plan = one.plan;
    plan.half_exchange = true;
    const double seconds = predictor_->predict(plan).step_seconds;
    if (seconds < least) planning.seconds_with_half_exchange = least = seconds;
  }
}

}  // namespace baton::plan
