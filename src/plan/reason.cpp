#include "src/plan/reason.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace baton::plan {
namespace {

using parallel::Strategy;

/// If half a batch takes more than this share of the time, the device is mostly waiting.
constexpr double kLatencyBoundShare = 0.7;
/// Costs below this share of a step go unmentioned.
constexpr double kNegligibleShare = 0.01;

class Reasoner {
 public:
  explicit Reasoner(const Planning& planning) : planning_(planning), choice_(planning.choice()) {}

  std::string write() && {
    if (choice_.plan.ranks() == 1) {
      explain_one();
    } else {
      explain_several();
    }
    mention_trials();
    give_advice();
    return fmt::format("{}", fmt::join(sentences_, " "));
  }

 private:
  std::string devices(int count) const {
    if (count == 1) return "one " + planning_.device_noun;
    return fmt::format("{} {}s", count, planning_.device_noun);
  }

  static std::string manner(const parallel::Plan& plan) {
    if (plan.strategy() == Strategy::kData) return "with data parallelism";
    return plan.strategy() == Strategy::kPipeline ? "as a pipeline" : "as a hybrid";
  }

  std::string name(const Finalist& one) const {
    const int ranks = one.plan.ranks();
    return ranks == 1 ? devices(1) : devices(ranks) + " " + manner(one.plan);
  }

  /// A name that does not fit the chosen plan as well.
  std::string distinct_name(const Finalist& one) const {
    if (name(one) != name(choice_)) return name(one);
    const int count = one.plan.micro_batches;
    if (count == choice_.plan.micro_batches) return name(one) + ", arranged otherwise";
    return fmt::format("{}, in {} micro-batch{}", name(one), count, count == 1 ? "" : "es");
  }

  /// What `other` gains and pays, set against `base`, to follow "would" or a plural.
  static std::string trade(const Finalist& other, const Finalist& base) {
    const double saved = base.breakdown.compute - other.breakdown.compute;
    std::string text = fmt::format("{} {} ms of compute and ", saved >= 0 ? "save" : "add",
                                   milliseconds(std::abs(saved)));
    const char* more = base.plan.ranks() > 1 ? " more" : "";
    const double exchange = other.breakdown.exchange - base.breakdown.exchange;
    const double idle = other.breakdown.idle - base.breakdown.idle;
    text += fmt::format("cost {} ms{} of exchange", milliseconds(std::max(exchange, 0.0)), more);
    if (idle > kNegligibleShare * other.prediction.step_seconds) {
      text += fmt::format(" and {} ms{} of waiting for other stages", milliseconds(idle), more);
    }
    return text;
  }

  template <typename Condition>
  const Finalist* best_where(const Condition& condition) const {
    const auto found = std::ranges::find_if(
        planning_.finalists, [&](const Finalist& one) { return condition(one.plan); });
    return found != planning_.finalists.end() ? &*found : nullptr;
  }

  const Finalist* best_on(int ranks) const {
    return best_where([&](const parallel::Plan& plan) { return plan.ranks() == ranks; });
  }

  void explain_one() {
    const Finalist* two = best_on(2);
    if (!planning_.fixed_by.empty() || two == nullptr) {
      say("One {}{}: a step takes {} ms.", planning_.device_noun,
          planning_.fixed_by.empty() ? "" : ", as " + planning_.fixed_by + " asks",
          milliseconds(choice_.prediction.step_seconds));
      return;
    }
    say("One {}: a second would {} ({}), in a step of {} ms.", planning_.device_noun,
        trade(*two, choice_), manner(two->plan), milliseconds(choice_.prediction.step_seconds));
    if (planning_.devices > 2) mention_all();
  }

  void explain_several() {
    const std::string start =
        name(choice_) + (planning_.fixed_by.empty() ? "" : ", as " + planning_.fixed_by + " asks");
    const double step = choice_.prediction.step_seconds;
    if (const std::optional<Finalist>& one = planning_.one_device) {
      say("{}: they {}, so a step takes {} ms where {} takes {}.", start, trade(choice_, *one),
          milliseconds(step), devices(1), milliseconds(one->prediction.step_seconds));
    } else {
      say("{}: {}a step takes {} ms, of which {} are exchange and {} are waiting for other stages.",
          start, planning_.one_device_is_too_small ? "the model does not fit on one. Here " : "",
          milliseconds(step), milliseconds(choice_.breakdown.exchange),
          milliseconds(choice_.breakdown.idle));
    }
    if (!planning_.fixed_by.empty()) return;
    const bool data = choice_.plan.strategy() == Strategy::kData;
    const Finalist* rival = best_where([&](const parallel::Plan& plan) {
      return plan.ranks() == choice_.plan.ranks() && (plan.strategy() == Strategy::kData) != data;
    });
    if (rival != nullptr) {
      say("{} would take {} ms, with {} ms of {}.", name(*rival),
          milliseconds(rival->prediction.step_seconds),
          milliseconds(std::max(rival->breakdown.exchange, rival->breakdown.idle)),
          rival->breakdown.exchange >= rival->breakdown.idle ? "exchange" : "waiting");
    }
    if (choice_.plan.ranks() < planning_.devices) mention_all();
  }

  void mention_all() {
    if (const Finalist* all = best_on(planning_.devices)) {
      say("All {} would {}.", planning_.devices, trade(*all, choice_));
    }
  }

  void mention_trials() {
    const Finalist* runner_up = nullptr;
    for (const Finalist& one : planning_.finalists) {
      if (&one == &choice_ || !one.trial_seconds) continue;
      if (runner_up == nullptr || one.trial_seconds < runner_up->trial_seconds) runner_up = &one;
    }
    const Finalist& fastest = planning_.finalists.front();
    if (runner_up != nullptr && choice_.trial_seconds) {
      say("The close plans were run: this one took {} ms, and the best other ({}) {} ms.",
          milliseconds(*choice_.trial_seconds), distinct_name(*runner_up),
          milliseconds(*runner_up->trial_seconds));
      if (runner_up->trial_seconds < choice_.trial_seconds) {
        say("That is too small a gain to rely on.");
      }
    } else if (&fastest != &choice_ && planning_.fixed_by.empty()) {
      say("The fastest plan ({}) would gain too little to be worth it.", distinct_name(fastest));
    }
  }

  void give_advice() {
    if (planning_.half_batch_share > kLatencyBoundShare) {
      say("Half the batch takes {:.0f}% of the time of all of it, so a {} is far from full: a "
          "larger --batch_size gains more than further devices do.",
          *planning_.half_batch_share * 100, planning_.device_noun);
    }
    if (const std::optional<BreakEven>& even = planning_.break_even; even && even->found) {
      say("More devices pay from a batch of about {} sentences, where {} would be {:.1f} times as "
          "fast as one.",
          even->sentences, devices(even->devices), even->speed_up);
    } else if (even) {
      say("Over these links, more devices would gain little even at a batch of {} sentences.",
          even->sentences);
    }
    if (planning_.seconds_with_half_exchange) {
      say("--gradient_exchange=auto allows 16-bit sums, which change the rounding and would give "
          "{} ms.",
          milliseconds(*planning_.seconds_with_half_exchange));
    }
  }

  template <typename... Values>
  void say(fmt::format_string<Values...> format, Values&&... values) {
    sentences_.push_back(fmt::format(format, std::forward<Values>(values)...));
  }

  const Planning& planning_;
  const Finalist& choice_;
  std::vector<std::string> sentences_;
};

}  // namespace

std::string reason_for(const Planning& planning) {
  return Reasoner(planning).write();
}

std::string milliseconds(double seconds) {
  const double value = seconds * 1e3;
  return fmt::format("{:.{}f}", value, value >= 100 ? 0 : value >= 10 ? 1 : 2);
}

}  // namespace baton::plan
