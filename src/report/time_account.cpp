#include "src/report/time_account.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "src/base/console.h"
#include "src/report/uses.h"

namespace baton::report {
namespace {

using parallel::kUses;
using parallel::Plan;
using parallel::TimeSpent;
using parallel::Use;
using settings::Settings;

/// Compute is what the device is for, so anything else counts as the bottleneck from this share on.
constexpr double kHarmfulShare = 0.2;
/// Smaller losses add up, and a device that computes for less than this share is not kept busy.
constexpr double kBusyShare = 0.5;
/// With fewer units x sentences than this, an LSTM step gives a GPU microseconds of work.
constexpr std::int64_t kSmallStep = std::int64_t{256} * 1024;
constexpr int kUsualLength = 25;
constexpr int kBarWidth = 40;

Use find_bottleneck(const TimeSpent& spent) {
  const Use worst = *std::max_element(kUses.begin() + 1, kUses.end(),
                                      [&](Use a, Use b) { return spent[a] < spent[b]; });
  const bool busy = spent[Use::kCompute] >= kBusyShare * spent.total();
  return busy && spent.share(worst) < kHarmfulShare ? Use::kCompute : worst;
}

std::string compute_remedy(const Plan& plan, const Settings& settings, const DeviceInfo& device) {
  if (device.kind == DeviceKind::kCpu) {
    return "The CPU is kept busy. Only more `--threads`, a GPU or a smaller model will be faster.";
  }
  const std::int64_t sentences =
      settings.batch_tokens > 0 ? settings.batch_tokens / kUsualLength : settings.batch_size;
  if (settings.num_units * sentences / plan.micro_batches < kSmallStep) {
    return "The GPU is kept busy, but by a long chain of small kernels. A larger batch gives more "
           "words a second; at this size, more GPUs or a pipeline gain little or nothing.";
  }
  return "The GPU is kept busy. `baton plan --num_gpus=N` predicts what more of this machine's "
         "GPUs would gain, and `--cluster` does so for others.";
}

const char* planner_remedy(const Settings& settings) {
  if (settings.strategy == "auto" && settings.plan.empty()) {
    return "This plan is the planner's choice, and `baton plan` shows why.";
  }
  return settings.plan.empty()
             ? "`--strategy=auto` picks the fastest plan, and `baton plan` shows why."
             : "Without `--plan`, Baton picks the fastest plan, and `baton plan` shows why.";
}

std::string communication_remedy(const Plan& plan, const Settings& settings) {
  const bool replicated =
      std::ranges::any_of(plan.stages, [](const auto& stage) { return stage.replicas > 1; });
  return fmt::format(
      "The devices wait for their links. Use fewer of them, a larger batch{} or a faster link. {}",
      replicated && !plan.half_exchange ? ", `--gradient_exchange=half`" : "",
      planner_remedy(settings));
}

std::string idle_remedy(const Plan& plan, const Settings& settings) {
  if (plan.stages.size() == 1) {
    return "The replicas wait for the slowest of them. See whether other programs use its device "
           "or its cores, or leave it out.";
  }
  return fmt::format(
      "The stages wait for each other. Try more `--micro_batches` than {}{} or fewer stages. {}",
      plan.micro_batches,
      plan.schedule == parallel::Schedule::kDeferred ? "" : ", `--schedule=deferred`",
      planner_remedy(settings));
}

std::string host_remedy(const Settings& settings, const DeviceInfo& device) {
  if (device.asynchronous && !settings.cuda_graphs) {
    return "The GPU waits for kernels that are launched one by one. Leave `--cuda_graphs` on.";
  }
  return fmt::format(
      "The device waits while the host packs batches and logs{}. Raise `--steps_per_stats` or the "
      "batch size, or give each rank a free CPU core. More devices will not help.",
      device.asynchronous ? ", and early in a run while it records a graph for each shape of batch"
                          : "");
}

std::string remedy_for(Use bottleneck, const Plan& plan, const Settings& settings,
                       const DeviceInfo& device) {
  switch (bottleneck) {
    case Use::kCompute:
      return compute_remedy(plan, settings, device);
    case Use::kCommunication:
      return communication_remedy(plan, settings);
    case Use::kPipelineIdle:
      return idle_remedy(plan, settings);
    case Use::kData:
      return fmt::format(
          "The device waits for batches. {}. More devices or a pipeline will not help.",
          settings.input_delay_ms > 0 ? "Drop `--input_delay_ms`"
                                      : "Leave a CPU core free for the thread that makes them");
    case Use::kEvaluation:
      return "Training stands still while the dev and test sets are scored. Raise "
             "`--steps_per_external_eval` and `--steps_per_checkpoint`, or lower `--beam_width`.";
    case Use::kSaving:
      return "Training waits for checkpoints to be copied and written. Raise "
             "`--steps_per_checkpoint`, or put `--out_dir` on a faster disk.";
    case Use::kHost:
      return host_remedy(settings, device);
  }
  return "";
}

store::Record shares_of(const TimeSpent& spent) {
  store::Record shares;
  for (const Use use : kUses) shares.set(std::string(names_of(use).key), spent.share(use));
  return shares;
}

}  // namespace

TimeAccount::TimeAccount(const parallel::Usage& usage, const Settings& settings,
                         const DeviceInfo& device, double startup_seconds)
    : usage_(usage),
      mean_(usage.mean()),
      startup_seconds_(startup_seconds),
      device_(device.name),
      bottleneck_(find_bottleneck(mean_)),
      remedy_(remedy_for(bottleneck_, usage.plan, settings, device)) {}

std::string TimeAccount::describe() const {
  const std::size_t ranks = usage_.ranks.size();
  std::string text = fmt::format(
      "Where the time went ({}{}, after {} of start-up):\n", duration(mean_.total()),
      ranks > 1 ? fmt::format(" on each of {} ranks", ranks) : "", duration(startup_seconds_));
  for (const Use use : kUses) {
    const auto bar = static_cast<std::size_t>(std::lround(kBarWidth * mean_.share(use)));
    text += fmt::format("  {:<21}{:5.1f}%{}{}\n", names_of(use).label, 100 * mean_.share(use),
                        bar > 0 ? "  " : "", std::string(bar, '#'));
  }
  return text + fmt::format("Bottleneck: {}. {}", names_of(bottleneck_).bottleneck, remedy_);
}

void TimeAccount::add_to(store::Record& summary) const {
  std::vector<store::Record> ranks(usage_.ranks.size());
  std::ranges::transform(usage_.ranks, ranks.begin(),
                         [](const parallel::RankUsage& rank) { return shares_of(rank.spent); });
  summary.set("device", device_);
  summary.set("startup_seconds", startup_seconds_);
  summary.set("time_shares", store::NestedJson{shares_of(mean_).line()});
  summary.set("rank_time_shares", store::list_of(ranks));
  summary.set("bottleneck", std::string(names_of(bottleneck_).bottleneck));
  summary.set("remedy", remedy_);
}

}  // namespace baton::report
