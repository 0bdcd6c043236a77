#include "layers/backend/cuda/driver/status.h"

#include <fmt/format.h>

#include "layers/backend/device.h"

namespace baton::cuda {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // Or the next call would be blamed for it too.
  const std::string message = fmt::format("CUDA: {} failed: {}", call, cudaGetErrorString(status));
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

}  // namespace baton::cuda
