#pragma once

// The host's side of a kernel: choosing its template arguments, and starting it.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <initializer_list>
#include <stdexcept>
#include <string>

#include "layers/backend/cuda/driver/status.h"
#include "layers/backend/cuda/kernels/kernels.h"
#include "layers/backend/gpu/geometry.h"

namespace baton::cuda {

using gpu::aligned;

struct Grid {
  dim3 blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
  bool cooperative = false;  ///< The blocks wait for each other, so all must run at once.
};

inline unsigned blocks_for(std::int64_t items, std::int64_t per_block) {
  return static_cast<unsigned>(ceil_div(items, per_block));
}

/// From Hopper on, this is a programmatic dependent launch: a kernel may start before the one in
/// front of it ends, which hides the gap between them. So every kernel calls `await_inputs` before
/// it touches what others write.
template <typename... Parameters, typename... Arguments>
void start(const Queue& queue, void (*kernel)(Parameters...), const Grid& grid,
           const Arguments&... arguments) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0) return;
  if (grid.shared_bytes > queue.shared_bytes) {
    throw std::runtime_error("a sentence or a layer is too large for this card's shared memory");
  }
  if (grid.shared_bytes > 32768) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(queue.shared_bytes)),
          "cudaFuncSetAttribute");
  }
  cudaLaunchAttribute attribute{};
  if (grid.cooperative) {
    attribute.id = cudaLaunchAttributeCooperative;
    attribute.val.cooperative = 1;
  } else {
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{grid.blocks,  grid.threads, grid.shared_bytes,
                                  queue.stream, &attribute,   queue.architecture >= 90 ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, static_cast<Parameters>(arguments)...),
        "a kernel launch");
}

/// Calls `body.operator()<T>()` with the C++ type of a working type.
template <typename Body>
void with_type(DType type, const Body& body) {
  if (type == DType::kF32) return body.template operator()<float>();
  if (type == DType::kBF16) return body.template operator()<__nv_bfloat16>();
  if (type == DType::kF16) return body.template operator()<__half>();
  throw std::invalid_argument(std::string("a GPU does not compute in ") + name_of(type));
}

/// Calls `body.operator()<T, N>()`, where N is kWidth if the tensors allow it, and otherwise 1.
template <int kWidth, typename Body>
void with_vectors(DType type, std::initializer_list<Tensor> tensors, const Body& body) {
  with_type(type, [&]<typename T>() {
    if (aligned(kWidth, tensors)) return body.template operator()<T, kWidth>();
    body.template operator()<T, 1>();
  });
}

}  // namespace baton::cuda
