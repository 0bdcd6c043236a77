#pragma once

// mma.sync and ldmatrix, for Ampere and later cards. Older ones compile them to nothing, and never
// launch a kernel that uses them.

#include <type_traits>

#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda {

/// sums[16, 8] += a[16, 16] b[16, 8]. With g = lane / 4 and q = lane % 4, a lane holds
///   sums: (g, 2q), (g, 2q + 1), (g + 8, 2q), (g + 8, 2q + 1)
///   a:    pairs along k at (g, 2q), (g + 8, 2q), (g, 2q + 8), (g + 8, 2q + 8)
///   b:    pairs along k at (2q, g), (2q + 8, g)
template <typename T>
BATON_DEVICE void mma_sync([[maybe_unused]] float (&sums)[4],
                           [[maybe_unused]] const unsigned (&a)[4], [[maybe_unused]] unsigned b0,
                           [[maybe_unused]] unsigned b1) {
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

/// Loads four matrices of 8 x 8 16-bit elements from shared memory, each as one word of an operand
/// above. Lane l names row l % 8 of matrix l / 8.
template <bool kTranspose>
BATON_DEVICE void ldmatrix([[maybe_unused]] unsigned (&to)[4], [[maybe_unused]] const void* row) {
#if __CUDA_ARCH__ >= 800
#define BATON_LDMATRIX(manner)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" manner ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                         \
               : "r"(shared_address(row))                                                   \
               : "memory")
  if constexpr (kTranspose) {
    BATON_LDMATRIX(".trans");
  } else {
    BATON_LDMATRIX("");
  }
#undef BATON_LDMATRIX
#endif
}

/// `with_type`, for the two 16-bit types alone.
template <typename Body>
void with_half_type(DType type, const Body& body) {
  if (type == DType::kF16) return body.template operator()<__half>();
  body.template operator()<__nv_bfloat16>();
}

}  // namespace baton::cuda
