#include "parallel/comm/rank_devices.h"

#include <algorithm>
#include <thread>

namespace baton::parallel {
namespace {

int share_of_cores(int local_count, bool under_launcher) {
  if (local_count == 1) return 0;
  const int usable = make_cpu_device(0)->info().cores;
  // A launcher may already have bound this process to its share of the machine.
  const int whole = under_launcher ? static_cast<int>(std::thread::hardware_concurrency()) : usable;
  return std::clamp(whole / local_count, 1, usable);
}

}  // namespace

std::unique_ptr<Device> make_rank_device(const JobOptions& options, const Placement& place,
                                         int local_count) {
  std::unique_ptr<Device> device;
  if (options.make_device) {
    device = options.make_device(place.rank);
  } else if (options.device == DeviceKind::kCpu) {
    device = make_cpu_device(options.threads > 0 ? options.threads
                                                 : share_of_cores(local_count, place.by_launcher));
  } else {
    const GpuCensus gpus = find_gpus();
    if (gpus.count == 0) throw std::runtime_error("no GPU can be used: " + gpus.why_none);
    GpuOptions own = options.gpu;
    own.ordinal = place.local_rank % gpus.count;
    device = make_gpu_device(own);
  }
  device->limit_memory(options.memory_limit);
  return device;
}

std::vector<std::unique_ptr<Device>> make_thread_devices(const JobOptions& options) {
  std::vector<std::unique_ptr<Device>> devices;
  if (options.gpu_partitions > 0) {
    devices = make_gpu_partitions(options.gpu, options.gpu_partitions, options.ranks);
    for (const auto& device : devices) device->limit_memory(options.memory_limit);
    return devices;
  }
  for (int rank = 0; rank < options.ranks; ++rank) {
    devices.push_back(make_rank_device(options, {rank, options.ranks, rank}, options.ranks));
  }
  return devices;
}

}  // namespace baton::parallel
