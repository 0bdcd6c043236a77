#pragma once

#include <optional>
#include <string>

namespace baton::settings {

/// The values of the options in tables/machine.cpp.
struct MachineSettings {
  std::string device, precision, lstm_kernels;
  std::optional<int> num_gpus;
  int threads{};
  bool cuda_graphs{};
  double memory_limit_mb{};
};

}  // namespace baton::settings
