#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

namespace baton::cuda {

/// Throws, naming the call, unless it succeeded.
void check(cudaError_t status, const char* call);

/// Owns a handle of one of NVIDIA's libraries. Nothing can be done if destroying it fails.
template <auto kDestroy>
struct Destroyer {
  template <typename Handle>
  void operator()(Handle handle) const {
    static_cast<void>(kDestroy(handle));
  }
};

template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace baton::cuda
