#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "src/doctor/diagnosis.h"
#include "src/doctor/short_run.h"

namespace baton::doctor {

struct ModelCase {
  std::string preset;
  int units = 0;
};

/// Between them they reach every family of kernels that a card trains with.
std::vector<ModelCase> gpu_model_cases();

/// Checks devices one at a time. A check that throws has failed, and the others go on.
class DeviceChecker {
 public:
  /// GPUs train these models, as does the CPU with this many threads for comparison.
  DeviceChecker(std::vector<ModelCase> cases, int threads);

  /// GEMMs in each of the device's types against sums in float64. Then a GPU's updates against the
  /// CPU's, or that the CPU's lower the loss.
  std::vector<Check> check(Device& device, const std::string& subject);

 private:
  const ShortRun& on_cpu(std::size_t index);
  Agreement check_model(Device& device, std::size_t index, DType precision);

  std::vector<ModelCase> cases_;
  int threads_;
  std::map<std::size_t, ShortRun> expected_;  // By case, for all cards and types.
};

}  // namespace baton::doctor
