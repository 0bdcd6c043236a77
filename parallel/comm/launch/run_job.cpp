#include <fmt/format.h>

#include "parallel/comm/fault_reporter.h"
#include "parallel/comm/job.h"
#include "parallel/comm/launch/environment.h"
#include "parallel/comm/launch/process_job.h"
#include "parallel/comm/local/thread_job.h"

namespace baton::parallel {
namespace {

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

bool emulates(const JobOptions& options) {
  return options.gpu_partitions > 0 || options.link.latency_seconds > 0 ||
         options.link.bytes_per_second > 0;
}

void validate(const JobOptions& options) {
  require(options.ranks >= 1, fmt::format("a job needs at least one rank, not {}", options.ranks));
  require(options.stall_seconds > 0, "the stall time-out must be positive");
  require(options.link.latency_seconds >= 0 && options.link.bytes_per_second >= 0,
          "an emulated link's latency and bandwidth cannot be negative");
  const bool on_gpu = options.device == DeviceKind::kCuda;
  if (options.gpu_partitions != 0) {
    require(on_gpu, "GPU partitions need a GPU, and the device is the CPU");
    require(options.ranks <= options.gpu_partitions,
            fmt::format("{} ranks do not fit on {} GPU partitions", options.ranks,
                        options.gpu_partitions));
  }
  if (options.transport == CommunicatorKind::kNccl ||
      options.transport == CommunicatorKind::kGloo) {
    require(!emulates(options), "GPU partitions and emulated links need the local transport");
    require(on_gpu == (options.transport == CommunicatorKind::kNccl),
            "NCCL joins GPUs and Gloo joins CPU ranks; the device does not fit the transport");
  }
}

}  // namespace

std::optional<Placement> placement() {
  const std::optional<Launch> launch = find_launch(process_environment);
  return launch ? std::optional(launch->place) : std::nullopt;
}

void run_job(const JobOptions& options, const std::function<void(Rank&)>& body) {
  validate(options);
  const std::optional<Launch> launch = find_launch(process_environment);
  const bool local = options.transport == CommunicatorKind::kLocal || emulates(options);
  require(!(launch && local), "the local transport runs in one process, and not under a launcher");
  if (!launch && !options.rendezvous.empty()) {
    print_notice(
        "--rendezvous has no effect, and this job stays on this machine: no launcher has started "
        "several ranks, and RANK and WORLD_SIZE do not name any");
  }
  if (!launch && (local || options.ranks == 1)) {
    run_threads(options, body);
  } else {
    run_processes(options, launch, body);
  }
}

}  // namespace baton::parallel
