#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "layers/backend/devices.h"

namespace baton::doctor {

/// Something that was tried on this machine.
struct Check {
  std::string subject;  ///< Such as "GPU 1".
  std::string name;     ///< Such as "bf16 GEMM".
  bool passed = false;
  std::string detail;  ///< How close it came, or the cause of its failure.
  std::string remedy;  ///< Only if it failed.
};

struct LinkSpeed {
  std::string name;  ///< Such as "all-reduce among 4 ranks".
  double latency_seconds = 0;
  double bytes_per_second = 0;  ///< On the bus.
};

struct DeviceReport {
  std::string subject;
  DeviceInfo info;
  std::size_t free_bytes = 0;
  std::vector<int> peers;  ///< The ordinals of the cards whose memory it can reach directly.
};

/// All that `baton doctor` finds.
struct Diagnosis {
  GpuLibraries libraries;
  std::string nccl;
  std::string why_no_gpu;  ///< Empty if GPUs were checked.
  std::vector<DeviceReport> devices;
  std::string communicator;  ///< Empty if no ranks were joined.
  std::vector<LinkSpeed> links;
  std::vector<Check> checks;

  bool healthy() const;
};

/// What the user might do about things that work, but not as well as they could.
std::vector<std::string> advice_for(const Diagnosis& diagnosis);

/// For people. It ends with the verdict and the remedies.
std::string describe(const Diagnosis& diagnosis);
std::string to_json(const Diagnosis& diagnosis);

/// For sending checks from one rank to another.
std::string serialize(const std::vector<Check>& checks);
std::vector<Check> deserialize_checks(const std::string& text);

}  // namespace baton::doctor
