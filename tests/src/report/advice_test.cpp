// What Baton makes of a run's times and of the planner's findings, given figures that no clock
// gives.

#include <gmock/gmock.h>

#include "src/plan/reason.h"
#include "src/report/time_account.h"

namespace baton {
namespace {

using parallel::Use;
using ::testing::HasSubstr;
using ::testing::Not;

std::string account_of(std::initializer_list<std::pair<Use, double>> seconds,
                       const std::string& strategy = "auto") {
  parallel::Usage usage{.plan = {.stages = {{{0, 1}, 2}}}, .ranks = {{}}};
  for (const auto& [use, spent] : seconds) usage.ranks[0].spent[use] = spent;
  settings::Settings settings;
  settings.strategy = strategy;
  return report::TimeAccount(usage, settings, {}, 0).describe();
}

TEST(Bottleneck, IsComputeOnlyOnABusyDevice) {
  using enum Use;
  EXPECT_THAT(account_of({{kCompute, 64}, {kData, 19}, {kHost, 17}}),
              HasSubstr("Bottleneck: compute"));
  EXPECT_THAT(account_of({{kCompute, 79}, {kData, 21}}), HasSubstr("Bottleneck: data loading"));
  EXPECT_THAT(
      account_of({{kCompute, 30}, {kData, 19}, {kHost, 17}, {kSaving, 17}, {kEvaluation, 17}}),
      HasSubstr("Bottleneck: data loading"));
}

TEST(Bottleneck, RecommendsThePlannerOnlyIfItWasOverruled) {
  EXPECT_THAT(account_of({{Use::kCommunication, 1}}, "data"), HasSubstr("--strategy=auto"));
  EXPECT_THAT(account_of({{Use::kCommunication, 1}}), Not(HasSubstr("--strategy=auto")));
}

TEST(Reason, TellsApartPlansOfOneKind) {
  const auto tried = [](int micro_batches, double seconds) {
    return plan::Finalist{{.plan = {.stages = {{{0, 1}}}, .micro_batches = micro_batches},
                           .prediction = {.step_seconds = seconds},
                           .trial_seconds = seconds}};
  };
  const plan::Planning planning{.device_noun = "GPU", .finalists = {tried(1, 0.1), tried(2, 0.2)}};
  EXPECT_THAT(plan::reason_for(planning),
              HasSubstr("the best other (one GPU, in 2 micro-batches) 200 ms"));
}

}  // namespace
}  // namespace baton
