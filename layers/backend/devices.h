#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "layers/backend/device.h"

namespace baton {

/// The CPU, with this many OpenMP threads. Zero takes every core that the process may use.
std::unique_ptr<Device> make_cpu_device(int threads);

/// Another card, whose limits a GPU is to keep to.
struct ImitatedCard {
  std::string name;
  int compute_capability = 0;  ///< Such as 86.
  int multiprocessors = 0;
};

struct GpuOptions {
  int ordinal = 0;
  LstmKernels lstm = LstmKernels::kAuto;
  std::optional<ImitatedCard> limits;
  /// Multiprocessors that cooperative kernels leave free, and that NCCL keeps to. Zero sets no
  /// budget.
  int nccl_multiprocessors = 0;
  bool peer_access = false;  ///< Copies to the process's other cards go directly, where they can.
  bool tf32 = false;  ///< GEMMs in fp32 may round their factors to TF32, for the tensor cores.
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

/// Versions such as "12.8" of what this process has loaded. Empty for what is absent.
struct GpuLibraries {
  std::string driver;  ///< The newest CUDA that the driver supports.
  std::string runtime;
  std::string cublas;
  std::string cudnn;
};
GpuLibraries find_gpu_libraries();

/// Whether one card can reach another's memory without going through the host's.
bool has_peer_access(int from_ordinal, int to_ordinal);

std::unique_ptr<Device> make_gpu_device(const GpuOptions& options);

/// Splits one card's multiprocessors into `parts` equal groups, and returns the first `count` of
/// them as devices. They share the card's memory and its L2 cache.
std::vector<std::unique_ptr<Device>> make_gpu_partitions(const GpuOptions& options, int parts,
                                                         int count);

}  // namespace baton
