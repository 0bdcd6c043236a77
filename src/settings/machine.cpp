#include "src/settings/machine.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <stdexcept>

#include "data/base/input_error.h"
#include "layers/backend/gpu/limits.h"
#include "parallel/planner/hardware/card.h"
#include "src/base/console.h"
#include "src/base/json.h"
#include "src/settings/update_rule.h"

namespace baton::settings {
namespace {

bool asks_for_tf32(const Settings& settings) {
  return settings.precision == "tf32";
}

/// Says which flags that passes over, and returns the number of GPUs.
int without_gpus(const Settings& settings) {
  for (const char* name : {"gpu_limits", "nccl_multiprocessors", "peer_access"}) {
    if (!settings.origins.contains(name)) continue;
    report::notice(fmt::format("--{} has no effect on the CPU", name));
  }
  return 0;
}

/// How many GPUs can be used. Zero means the CPU.
int usable_gpus(const Settings& settings) {
  const bool required = settings.device == "cuda";
  if (settings.num_gpus == 0 && required) {
    throw std::invalid_argument("--num_gpus=0 means the CPU, which contradicts --device=cuda");
  }
  if (settings.device == "cpu" && settings.num_gpus > 0) {
    report::notice("--num_gpus has no effect with --device=cpu");
  }
  if (settings.device == "cpu" || settings.num_gpus == 0) return without_gpus(settings);

  const GpuCensus census = find_gpus();
  if (census.count == 0 && required) {
    throw std::runtime_error("--device=cuda needs a GPU, but " + census.why_none);
  }
  if (census.count > 0) return census.count;
  report::notice("running on the CPU: " + census.why_none);
  return without_gpus(settings);
}

bool may_have_several_ranks(const Settings& settings) {
  return settings.ranks > 1 || settings.num_gpus > 1 || settings.gpu_partitions > 1 ||
         !settings.plan.empty() || parallel::placement();
}

int offered_ranks(const Settings& settings, int gpus) {
  if (settings.ranks) return *settings.ranks;
  if (settings.gpu_partitions > 0) {
    return std::min(settings.num_gpus.value_or(settings.gpu_partitions), settings.gpu_partitions);
  }
  const int wanted = settings.num_gpus.value_or(1);
  if (gpus > 0 && gpus < wanted) {
    report::notice(
        fmt::format("--num_gpus={}, but this machine has {}; going on with that", wanted, gpus));
  }
  return std::max(std::min(wanted, gpus), 1);
}

parallel::Plan read_plan(const std::string& file, const Model& model) {
  const std::string text = store::read_json_text(file);
  try {
    parallel::Plan plan = parallel::plan_from_json(text, model);
    parallel::validate(plan, model);
    return plan;
  } catch (const std::exception& failure) {
    throw std::invalid_argument(fmt::format("--plan={}: {}", file, failure.what()));
  }
}

}  // namespace

GpuOptions gpu_options(const Settings& settings) {
  GpuOptions options{.lstm = choice<LstmKernels>("lstm_kernels", settings.lstm_kernels),
                     .nccl_multiprocessors = settings.nccl_multiprocessors,
                     .peer_access = settings.peer_access,
                     .tf32 = asks_for_tf32(settings)};
  if (const parallel::Card* card = parallel::find_card(settings.gpu_limits)) {
    options.limits = ImitatedCard{card->name, card->compute_capability, card->multiprocessors};
  }
  return options;
}

parallel::JobOptions job_options(const Settings& settings, std::vector<std::string> command) {
  if (may_have_several_ranks(settings)) ask_for_gpu_queues();
  const int gpus = usable_gpus(settings);
  parallel::JobOptions job{
      .ranks = offered_ranks(settings, gpus),
      .device = gpus > 0 ? DeviceKind::kCuda : DeviceKind::kCpu,
      .threads = settings.threads,
      .gpu = gpu_options(settings),
      .memory_limit = memory_limit(settings),
      .transport = choice<parallel::CommunicatorKind>("communicator", settings.communicator),
      .gpu_partitions = settings.gpu_partitions,
      .link = {settings.link_latency_us * 1e-6, settings.link_gb_per_s * 1e9},
      .stall_seconds = settings.stall_timeout,
      .rendezvous = settings.rendezvous,
      .command = std::move(command),
  };
  if (const auto place = parallel::placement()) job.ranks = place->count;
  if (job.ranks == 1 && settings.plan.empty() && settings.strategy != "auto" &&
      settings.strategy != "single") {
    report::notice(fmt::format("--strategy={} needs more than one device (--num_gpus or --ranks)",
                               settings.strategy));
  }
  return job;
}

std::unique_ptr<Device> open_device(const Settings& settings) {
  std::unique_ptr<Device> device = usable_gpus(settings) > 0
                                       ? make_gpu_device(gpu_options(settings))
                                       : make_cpu_device(settings.threads);
  device->limit_memory(memory_limit(settings));
  device->bind();
  return device;
}

DType choose_precision(const Settings& settings, const DeviceInfo& device) {
  if (settings.precision.empty()) return device.working_types.front();
  if (asks_for_tf32(settings)) {
    if (gpu::has_tf32(device.compute_capability, gpu_options(settings))) return DType::kF32;
    throw std::invalid_argument(
        fmt::format("--precision=tf32 is not available on {}: it needs an NVIDIA card of compute "
                    "capability 8.0 "
                    "or more. --precision=fp32 has the same range",
                    device.name));
  }
  const auto type = choice<DType>("precision", settings.precision);
  if (std::ranges::count(device.working_types, type) == 0) {
    throw std::invalid_argument(fmt::format("--precision={} is not available on {}; leave it out",
                                            settings.precision, device.name));
  }
  return type;
}

std::optional<parallel::Plan> check_plan_flags(const Settings& settings, const Model& model,
                                               const BatchLimits& limits, int ranks) {
  if (!settings.plan.empty()) {
    parallel::Plan plan = read_plan(settings.plan, model);
    if (plan.ranks() <= ranks) return plan;
    throw std::invalid_argument(fmt::format("--plan={} needs {} ranks, but only {} are on offer",
                                            settings.plan, plan.ranks(), ranks));
  }
  // Only a pipeline can be impossible, and making one says why.
  if (settings.strategy == "pipeline") {
    parallel::balanced_plan(model, limits, parallel::Strategy::kPipeline, ranks,
                            settings.micro_batches, parallel::Schedule::k1F1B);
  }
  return std::nullopt;
}

parallel::TrainingOptions training_options(const Settings& settings, const DeviceInfo& device,
                                           const BatchLimits& limits) {
  parallel::TrainingOptions options = update_rule(settings);
  options.precision = choose_precision(settings, device);
  options.tf32 = asks_for_tf32(settings);
  options.limits = limits;
  return options;
}

std::size_t memory_limit(const Settings& settings) {
  return static_cast<std::size_t>(settings.memory_limit_mb * (1 << 20));
}

void fit_job_to_plan(parallel::JobOptions& job, const Settings& settings, const Model& model,
                     const BatchLimits& limits) {
  const bool offered = settings.ranks || settings.num_gpus || settings.gpu_partitions > 0;
  if (!settings.plan.empty() && !offered) job.ranks = read_plan(settings.plan, model).ranks();
  if (const auto plan = check_plan_flags(settings, model, limits, job.ranks)) {
    job.ranks = plan->ranks();
  } else if (settings.strategy == "single") {
    job.ranks = 1;
  }
}

std::string describe(const DeviceInfo& device, const Settings& settings) {
  const char* precision =
      asks_for_tf32(settings) ? "tf32" : name_of(choose_precision(settings, device));
  if (device.kind == DeviceKind::kCpu) {
    return fmt::format("{} ({} thread{}), {}", device.name, device.cores,
                       device.cores == 1 ? "" : "s", precision);
  }
  return fmt::format("{} (compute capability {}.{}, {}), {}", device.name,
                     device.compute_capability / 10, device.compute_capability % 10,
                     device.native_code ? "native code" : "no native code: compiled by the driver",
                     precision);
}

int text_threads(const Settings& settings) {
  constexpr int kMost = 8;
  cpu_set_t cores;
  const int available = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : kMost;
  return std::min(settings.threads > 0 ? settings.threads : available, kMost);
}

}  // namespace baton::settings
