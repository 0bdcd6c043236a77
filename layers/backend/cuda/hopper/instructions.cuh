#pragma once

// wgmma and the other PTX instructions that this folder is built on. They need the sm_90a target.

#include <type_traits>

#include "layers/backend/cuda/kernels/tile.cuh"

namespace baton::cuda::hopper {

/// Every CTA here is two warpgroups.
inline constexpr int kThreads = 2 * kWarpgroup;

/// A proxy fence and a barrier, after which wgmma sees what the CTA has written to shared memory.
BATON_DEVICE void sync_for_wgmma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

/// Fences, commits the wgmma instructions that `issue` starts, and waits for their `sums`.
template <int N, typename Issue>
BATON_DEVICE void run_wgmma(float (&sums)[N], Issue issue) {
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  issue();
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);
}

#define BATON_8_SUMS(i)                                                         \
  "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]), \
      "+f"(sums[(i) + 4]), "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
#define BATON_16_SUMS(i) BATON_8_SUMS(i), BATON_8_SUMS((i) + 8)
#define BATON_FIRST_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define BATON_FIRST_64                                                               \
  BATON_FIRST_16                                                                     \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31" \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define BATON_WGMMA(shape, ...)                                                        \
  if constexpr (std::is_same_v<T, __half>) {                                           \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.f16.f16 " __VA_ARGS__);   \
  } else {                                                                             \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32.bf16.bf16 " __VA_ARGS__); \
  }

// sums[64, n] += a[64, 16] b[n, 16]^T, for n of 32 or 128. A warp has 16 rows. It holds `a` as in
// tensor_cores.cuh, and the sums likewise, four for every eight columns. An operand in shared
// memory is named by a descriptor (see tile.cuh).

// clang-format off

template <typename T>
BATON_DEVICE void wgmma(float (&sums)[16], const unsigned (&a)[4], std::uint64_t b) {
  BATON_WGMMA("m64n32k16", "{" BATON_FIRST_16 "}, {%16, %17, %18, %19}, %20, 1, 1, 1, 0;"
              : BATON_16_SUMS(0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
}

template <typename T>
BATON_DEVICE void wgmma(float (&sums)[16], std::uint64_t a, std::uint64_t b) {
  BATON_WGMMA("m64n32k16", "{" BATON_FIRST_16 "}, %16, %17, 1, 1, 1, 0, 0;"
              : BATON_16_SUMS(0) : "l"(a), "l"(b))
}

/// Without kAdd, the sums are overwritten.
template <typename T, bool kAdd>
BATON_DEVICE void wgmma(float (&sums)[64], std::uint64_t a, std::uint64_t b) {
  BATON_WGMMA("m64n128k16", "{" BATON_FIRST_64 "}, %64, %65, %66, 1, 1, 0, 0;"
              : BATON_16_SUMS(0), BATON_16_SUMS(16), BATON_16_SUMS(32), BATON_16_SUMS(48)
              : "l"(a), "l"(b), "n"(int{kAdd}))
}

/// Here b is [16, n].
template <typename T>
BATON_DEVICE void wgmma(float (&sums)[64], const unsigned (&a)[4], std::uint64_t b) {
  BATON_WGMMA("m64n128k16", "{" BATON_FIRST_64 "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 1;"
              : BATON_16_SUMS(0), BATON_16_SUMS(16), BATON_16_SUMS(32), BATON_16_SUMS(48)
              : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
}

// clang-format on

#undef BATON_WGMMA
#undef BATON_FIRST_64
#undef BATON_FIRST_16
#undef BATON_16_SUMS
#undef BATON_8_SUMS

}  // namespace baton::cuda::hopper
