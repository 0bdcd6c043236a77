#pragma once

#include <memory>
#include <string>
#include <vector>

#include "layers/backend/device.h"

namespace baton {

/// The CPU, with this many OpenMP threads. Zero takes every core that the process may use.
std::unique_ptr<Device> make_cpu_device(int threads);

/// Which kernels run whole LSTM layers on a GPU.
enum class LstmKernels : std::uint8_t { kAuto, kCudnn, kBaton };

struct GpuOptions {
  int ordinal = 0;
  LstmKernels lstm = LstmKernels::kAuto;
};

struct GpuCensus {
  int count = 0;
  std::string why_none;  ///< Such as "this build has no CUDA support".
};

/// Keeps the streams of several ranks, and those of their transfers, from waiting for each other.
/// It acts only before `find_gpus`, and makes a process half a second slower to start and end.
void ask_for_gpu_queues();

/// Starts the CUDA driver, if there is one, so a process must not fork after it without exec.
GpuCensus find_gpus();

std::unique_ptr<Device> make_gpu_device(const GpuOptions& options);

/// Splits one card's multiprocessors into `parts` equal groups, and returns the first `count` of
/// them as devices. They share the card's memory and its L2 cache.
std::vector<std::unique_ptr<Device>> make_gpu_partitions(const GpuOptions& options, int parts,
                                                         int count);

}  // namespace baton
