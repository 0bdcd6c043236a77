#include "layers/backend/gpu/driver_versions.h"

#include <fmt/format.h>

#include <stdexcept>
#include <string_view>

namespace baton::gpu {
namespace {

constexpr int kOldest = 12000;
constexpr int kGreenContexts = 12040;

bool serves_green_contexts(std::string_view name) {
  return name.find("GreenCtx") != std::string_view::npos ||
         name.find("Resource") != std::string_view::npos;
}

/// The first series of drivers that supports this version.
std::string driver_for(int version) {
  if (version == kOldest) return "driver R525 or newer";
  if (version == kGreenContexts) return "driver R550 or newer";
  if (version == 13000) return "driver R580 or newer";
  return "a driver for CUDA " + cuda_version_text(version);
}

}  // namespace

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

void* find_driver_function(const char* name, int installed, const DriverLookup& lookup) {
  const bool green = serves_green_contexts(name);
  const int needed = green ? kGreenContexts : kOldest;
  if (installed < needed) {
    throw std::runtime_error(fmt::format("{} needs {}, and this driver supports only CUDA {}",
                                         green ? "--gpu_partitions" : "Baton", driver_for(needed),
                                         cuda_version_text(installed)));
  }
  void* const address = lookup(name, needed);
  if (address == nullptr) throw std::runtime_error(fmt::format("the driver lacks {}", name));
  return address;
}

std::string explain_old_driver(int installed, int runtime) {
  // Any driver of the runtime's major version serves.
  return fmt::format("the driver supports only CUDA {}, and this build for CUDA {} needs {}",
                     cuda_version_text(installed), cuda_version_text(runtime),
                     driver_for(runtime / 1000 * 1000));
}

}  // namespace baton::gpu
