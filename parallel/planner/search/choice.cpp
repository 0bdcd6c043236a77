#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "parallel/planner/search/search.h"

namespace baton::parallel {
namespace {

/// Predictions are good to about a tenth, so any two may be out of order by twice that.
constexpr double kCloseRatio = 1.2;
constexpr double kRunnerUpRatio = (1 + kCloseRatio) / 2;
/// One device gets a wider margin, because no plan may turn out slower than it.
constexpr double kOneDeviceRatio = 1.5;
/// In steps this short, delays of the host that the simulator does not see can outweigh any margin.
constexpr double kShortSeconds = 0.005;
constexpr std::size_t kMostKindsTried = 3;
constexpr std::size_t kMostTrials = 5;
/// Wavefronts come in many forms that are nearly as fast, and their errors differ by more.
constexpr std::size_t kMostWavefrontTrials = 8;
/// What more devices, or more micro-batches, must gain.
constexpr double kLeastGain = 0.02;

std::pair<int, Strategy> kind_of(const Plan& plan) {
  return {plan.ranks(), plan.strategy()};
}

}  // namespace

std::vector<std::size_t> best_of_each_kind(const std::vector<Candidate>& candidates) {
  std::set<std::pair<int, Strategy>> kinds;
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < candidates.size(); ++place) {
    if (kinds.insert(kind_of(candidates[place].plan)).second) places.push_back(place);
  }
  return places;
}

std::size_t plainest(const std::vector<Candidate>& candidates) {
  const auto order = [](const Candidate& one) {
    return std::pair(one.plan.ranks(), one.plan.micro_batches);
  };
  return std::ranges::min_element(candidates, {}, order) - candidates.begin();
}

std::vector<std::size_t> close_candidates(const std::vector<Candidate>& candidates) {
  const auto within = [&](std::size_t place, double ratio) {
    return candidates[place].prediction.step_seconds <=
           ratio * candidates.front().prediction.step_seconds;
  };
  // The choice will count the margins, so a plan stands for its kind only if it leads with them.
  std::vector<std::size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t place) {
    return candidates[place].prediction.step_seconds + candidates[place].prediction.margin_seconds;
  });
  std::set<std::size_t> close;
  // Each call adds plans that are within the ratio, unless one that is `alike` is there already.
  const auto add = [&](double ratio, std::size_t most, const auto& alike) {
    for (const std::size_t place : order) {
      const bool repeats = std::ranges::any_of(close, [&](std::size_t other) {
        return alike(candidates[other].plan, candidates[place].plan);
      });
      if (close.size() < most && !repeats && within(place, ratio)) close.insert(place);
    }
  };
  add(kCloseRatio, kMostKindsTried,
      [](const Plan& a, const Plan& b) { return kind_of(a) == kind_of(b); });
  const std::size_t plain = plainest(candidates);
  const bool in_doubt =
      within(plain, kOneDeviceRatio) || candidates[plain].prediction.step_seconds < kShortSeconds;
  if (candidates[plain].plan.ranks() == 1 && in_doubt) close.insert(plain);
  // Then the runners-up. Those that differ only in their exchange teach least, and come last.
  const bool wavefront = candidates[order.front()].plan.is_wavefront();
  add(kRunnerUpRatio, wavefront ? kMostWavefrontTrials : kMostTrials,
      [](const Plan& a, const Plan& b) {
        return a.stages == b.stages && a.micro_batches == b.micro_batches &&
               a.schedule == b.schedule && a.time_slices == b.time_slices;
      });
  add(kRunnerUpRatio, kMostTrials, [](const Plan& /*a*/, const Plan& /*b*/) { return false; });
  if (close.size() == 1) return {};
  return {close.begin(), close.end()};
}

std::size_t choose(const std::vector<Candidate>& candidates) {
  const bool tried = std::ranges::any_of(
      candidates, [](const Candidate& one) { return one.trial_seconds.has_value(); });
  const auto seconds = [&](const Candidate& one) {
    return one.prediction.margin_seconds +
           (tried ? one.trial_seconds.value_or(HUGE_VAL) : one.prediction.step_seconds);
  };
  const double good_enough =
      seconds(*std::ranges::min_element(candidates, {}, seconds)) * (1 + kLeastGain);
  const auto order = [&](const Candidate& one) {
    return std::tuple(seconds(one) > good_enough, one.plan.ranks(), one.plan.micro_batches,
                      seconds(one));
  };
  return std::ranges::min_element(candidates, {}, order) - candidates.begin();
}

}  // namespace baton::parallel
