#pragma once

// The warp-wide product of Ampere and later cards. Older ones compile it to nothing, and never
// launch a kernel that uses it.

#include <type_traits>

#include "layers/backend/cuda/device_math.cuh"
#include "layers/backend/cuda/launch.cuh"

namespace baton::cuda {

/// sums[16, 8] += a[16, 16] b[16, 8]. With g = lane / 4 and q = lane % 4, a lane holds
///   sums: (g, 2q), (g, 2q + 1), (g + 8, 2q), (g + 8, 2q + 1)
///   a:    pairs along k at (g, 2q), (g + 8, 2q), (g, 2q + 8), (g + 8, 2q + 8)
///   b:    pairs along k at (2q, g), (2q + 8, g)
template <typename T>
BATON_DEVICE void multiply_add([[maybe_unused]] float (&sums)[4],
                               [[maybe_unused]] const unsigned (&a)[4],
                               [[maybe_unused]] unsigned b0, [[maybe_unused]] unsigned b1) {
#if __CUDA_ARCH__ >= 800
#define BATON_MMA(type)                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, __half>) {
    BATON_MMA("f16");
  } else {
    BATON_MMA("bf16");
  }
#undef BATON_MMA
#endif
}

inline bool has_tensor_cores(const Queue& queue, DType type) {
  return queue.architecture >= 80 && size_of(type) == 2;
}

/// `with_type`, for the two 16-bit types alone.
template <typename Body>
void with_half_type(DType type, const Body& body) {
  if (type == DType::kF16) return body.template operator()<__half>();
  body.template operator()<__nv_bfloat16>();
}

}  // namespace baton::cuda
