// What a build without CUDA says when it is asked for a GPU.

#include "layers/backend/devices.h"

#ifndef BATON_HAS_CUDA

namespace baton {

void ask_for_gpu_queues() {}

GpuCensus find_gpus() {
  return {0, "this build has no CUDA support"};
}

GpuLibraries find_gpu_libraries() {
  return {};
}

bool has_peer_access(int /*from_ordinal*/, int /*to_ordinal*/) {
  return false;
}

std::unique_ptr<Device> make_gpu_device(const GpuOptions& /*options*/) {
  throw std::runtime_error(find_gpus().why_none);
}

std::vector<std::unique_ptr<Device>> make_gpu_partitions(const GpuOptions& /*options*/,
                                                         int /*parts*/, int /*count*/) {
  throw std::runtime_error(find_gpus().why_none);
}

}  // namespace baton

#endif
