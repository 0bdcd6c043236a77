#pragma once

// The host's side of a kernel: choosing its template arguments, and starting it.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <initializer_list>
#include <stdexcept>
#include <string>

#include "layers/backend/cuda/kernels/kernels.h"
#include "layers/backend/cuda/driver/status.h"

namespace baton::cuda {

struct Grid {
  dim3 blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
  bool together = false;  ///< The blocks wait for each other, so all must run at once.
};

inline unsigned blocks_for(std::int64_t items, std::int64_t per_block) {
  return static_cast<unsigned>(ceil_div(items, per_block));
}

/// From Hopper on, a kernel may start before the one in front of it ends, which hides the gap
/// between them. So every kernel calls `await_inputs` before it touches what others write.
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
  cudaLaunchAttribute manner{};
  if (grid.together) {
    manner.id = cudaLaunchAttributeCooperative;
    manner.val.cooperative = 1;
  } else {
    manner.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    manner.val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{grid.blocks,  grid.threads, grid.shared_bytes,
                                  queue.stream, &manner,      queue.architecture >= 90 ? 1U : 0U};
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

/// Whether every row of every tensor that is present can be read `width` elements at a time.
inline bool aligned(std::int64_t width, std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    const std::size_t bytes = width * size_of(tensor.type);
    const auto address = reinterpret_cast<std::uintptr_t>(tensor.data);
    if (address % (bytes < 16 ? bytes : 16) != 0 || tensor.cols % width != 0) return false;
    if (tensor.rows > 1 && tensor.stride % width != 0) return false;
  }
  return true;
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
