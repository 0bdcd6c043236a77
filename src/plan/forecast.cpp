#include "src/plan/forecast.h"

#include <fmt/format.h>

#include <filesystem>

#include "parallel/planner/hardware/cluster.h"
#include "parallel/planner/profiling/profiler.h"
#include "src/base/console.h"
#include "src/base/json.h"
#include "src/plan/job_planner.h"
#include "src/settings/machine.h"

namespace baton::plan {
namespace {

using parallel::Cluster;
using settings::Settings;

Cluster read_cluster(const std::string& name) {
  if (std::optional<Cluster> preset = parallel::cluster_preset(name)) return std::move(*preset);
  if (std::error_code unknown; !std::filesystem::exists(name, unknown)) {
    throw std::invalid_argument(
        fmt::format("--cluster={:.200} is neither a file nor a preset. A preset is {}", name,
                    parallel::describe_cluster_presets()));
  }
  const std::string text = store::read_json_text(name);
  try {
    return parallel::cluster_from_json(text);
  } catch (const std::invalid_argument& failure) {
    throw std::invalid_argument(fmt::format("--cluster={}: {}", name, failure.what()));
  }
}

parallel::Card card_of(const parallel::Profile& profile) {
  return parallel::card_like(
      {.kind = profile.compute_capability > 0 ? DeviceKind::kCuda : DeviceKind::kCpu,
       .name = profile.device,
       .cores = profile.cores,
       .memory_bytes = profile.memory_bytes,
       .compute_capability = profile.compute_capability});
}

int ranks_on_offer(const Settings& settings, int devices) {
  const int wanted = settings.ranks.value_or(settings.num_gpus.value_or(devices));
  if (wanted > devices) {
    report::notice(fmt::format("{} devices were asked for, but only {} {} described", wanted,
                               devices, devices == 1 ? "is" : "are"));
  }
  return std::clamp(wanted, 1, devices);
}

/// No trial can check a described link, and short steps over real ones are predicted too quick.
void add_margins(std::vector<parallel::Candidate>& candidates) {
  constexpr double kDescribedLinkMargin = 0.1;
  for (parallel::Candidate& one : candidates) {
    if (one.plan.ranks() == 1) continue;
    one.prediction.margin_seconds += kDescribedLinkMargin * one.prediction.step_seconds;
  }
}

}  // namespace

Planning forecast(const Task& task) {
  const report::Stopwatch stopwatch;
  const Settings& settings = task.settings();
  if (!settings.save_profile.empty()) {
    throw std::invalid_argument(
        "--save_profile saves what is measured here, so leave out --cluster and --profile");
  }
  notice_overruled(settings, settings.cluster.empty() ? "--profile" : "--cluster",
                   {"gpu_partitions", "link_latency_us", "link_gb_per_s"});
  Planning planning{.block_times = Source::kCardModel};
  Cluster cluster;
  if (!settings.cluster.empty()) {
    cluster = read_cluster(settings.cluster);
    planning.link_times = Source::kCluster;
  }
  parallel::Profile profile;
  if (!settings.profile.empty()) {
    profile = read_profile(settings.profile);
    cluster.card = card_of(profile);
    planning.block_times = Source::kSavedProfile;
    if (settings.cluster.empty() && profile.topology) {
      cluster.topology = *profile.topology;
      planning.link_times = Source::kSavedProfile;
    }
  }
  const int ranks = ranks_on_offer(settings, cluster.topology.ranks());
  if (ranks == 1) planning.link_times = Source::kNone;

  const std::unique_ptr<Device> device =
      parallel::make_modelled_device(cluster.card, settings::gpu_options(settings));
  const parallel::Workload workload{
      task.model(), settings::training_options(settings, device->info(), task.limits()),
      task.batches()};
  PlanSearch study(settings, workload, *device,
                   constraints_of(settings, ranks, {parallel::usable_memory(device->info())}),
                   true);
  if (settings.profile.empty()) {
    profile =
        modelled_profile(workload, *device, study.counts_to_profile(), study.needs_slice_times());
  } else {
    require_same_subject(profile, settings.profile, workload);
  }
  study.search(profile, cluster.topology);
  if (planning.link_times == Source::kCluster) add_margins(study.candidates());
  study.conclude(planning);

  planning.device_noun = device_noun(settings, device->info());
  planning.hardware = fmt::format("{} x {}", ranks, cluster.card.name);
  if (ranks > 1 && !cluster.links.empty()) planning.hardware += ", " + cluster.links;
  planning.seconds = stopwatch.seconds();
  return planning;
}

parallel::Profile modelled_profile(const parallel::Workload& workload, Device& modelled,
                                   const std::vector<int>& micro_batch_counts, bool slices) {
  parallel::Workload direct = workload;
  direct.options.graphs = false;
  parallel::Profile profile;
  parallel::profile_blocks(profile, direct, modelled, micro_batch_counts,
                           {.memory = SIZE_MAX, .exact = true, .slices = slices});
  return profile;
}

}  // namespace baton::plan
