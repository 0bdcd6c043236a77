#pragma once

// Loading tiles into shared memory with the Tensor Memory Accelerator (TMA), and the mbarriers that
// tell the warps when they have landed.

#include <cuda.h>

#include "layers/backend/cuda/driver/driver_call.h"
#include "layers/backend/cuda/hopper/instructions.cuh"

namespace baton::cuda::hopper {

/// Describes a 16-bit matrix to TMA, in panels of a tile with this many rows. What lies
/// outside the matrix reads as zeros.
inline CUtensorMap make_tensor_map(const Tensor& matrix, unsigned rows) {
  static const DriverCall<decltype(cuTensorMapEncodeTiled)> encode("cuTensorMapEncodeTiled");
  const auto stride = static_cast<cuuint64_t>(matrix.rows > 1 ? matrix.stride : matrix.cols) * 2;
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(matrix.cols),
                              static_cast<cuuint64_t>(matrix.rows)};
  const cuuint32_t box[] = {64, rows};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map{};
  encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2U, matrix.data, sizes, &stride, box, steps,
         CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
         CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

/// A phase completes once all arrivals, and all the bytes that they announced, have come.
struct Mbarrier {
  std::uint64_t state;

  BATON_DEVICE void initialize(unsigned arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(arrivals)
                 : "memory");
  }

  /// One arrival. The phase also waits for TMA loads of this many bytes.
  BATON_DEVICE void arrive(unsigned bytes = 0) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes)
        : "memory");
  }

  /// Phases count from zero. The phase before must have ended, and the one after must not.
  BATON_DEVICE void wait(unsigned phase) {
    for (unsigned ended = 0; ended == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
          "selp.u32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(shared_address(this)), "r"(phase % 2)
          : "memory");
    }
  }

  BATON_DEVICE void tma_load(void* to, const void* from, unsigned bytes) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(this))
        : "memory");
  }

  template <int kRows, int kDepth>
  BATON_DEVICE void tma_load(Tile<kRows, kDepth>& to, const CUtensorMap& from, int first_row) {
#pragma unroll
    for (int col = 0; col < kDepth; col += 64) {
      asm volatile(
          "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(&to.chunk(0, col / kChunk))),
          "l"(&from), "r"(col), "r"(first_row), "r"(shared_address(this))
          : "memory");
    }
  }
};

/// The mbarriers of a circular buffer of stages. Thread 0 is the producer, and every warp a
/// consumer.
template <int kStages>
struct TmaPipeline {
  /// This leaves one stage for a warp that lags behind.
  static constexpr int kAhead = kStages - 2;
  Mbarrier full[kStages];
  Mbarrier empty[kStages];

  BATON_DEVICE void initialize() {
    for (Mbarrier& barrier : full) barrier.initialize(1);
    for (Mbarrier& barrier : empty) barrier.initialize(kThreads / kWarp);
  }

  /// Waits until this iteration's stage is empty, and returns the mbarrier for its TMA loads.
  BATON_DEVICE Mbarrier& acquire(unsigned iteration, unsigned bytes) {
    if (iteration >= kStages) empty[iteration % kStages].wait(iteration / kStages - 1);
    full[iteration % kStages].arrive(bytes);
    return full[iteration % kStages];
  }

  BATON_DEVICE void await(unsigned iteration) {
    full[iteration % kStages].wait(iteration / kStages);
  }

  BATON_DEVICE void release(unsigned iteration) {
    __syncwarp();
    if (threadIdx.x % kWarp == 0) empty[iteration % kStages].arrive();
  }
};

}  // namespace baton::cuda::hopper
