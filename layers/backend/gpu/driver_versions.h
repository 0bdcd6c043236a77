#pragma once

#include <functional>
#include <string>

// What Baton asks of NVIDIA's driver. A version is CUDA's number: 12040 is 12.4.

namespace baton::gpu {

/// Such as "12.4".
std::string cuda_version_text(int version);

/// Looks a function up as it was in a version. Null if the driver does not have it.
using DriverLookup = std::function<void*(const char* name, int version)>;

/// A driver refuses every request for a version above its own, so each function is asked for in the
/// oldest version that serves. Throws, naming the driver that is needed, if `installed` is too old.
void* find_driver_function(const char* name, int installed, const DriverLookup& lookup);

/// For a driver that is too old for the whole runtime.
std::string explain_old_driver(int installed, int runtime);

}  // namespace baton::gpu
