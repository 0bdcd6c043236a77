#pragma once

#include <optional>
#include <string>

namespace baton::settings {

/// The values of the options in tables/machine.cpp.
struct MachineSettings {
  std::string device, precision, lstm_kernels, gpu_limits;
  std::optional<int> num_gpus;
  int threads{}, nccl_multiprocessors{};
  bool cuda_graphs{}, peer_access{}, close_unused_links{};
  double memory_limit_mb{};
};

}  // namespace baton::settings
