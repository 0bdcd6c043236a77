#pragma once

// Tiles that the copy engine brings into shared memory, while the warps go on at their own pace.

#include <cuda.h>

#include "layers/backend/cuda/driver/driver_call.h"
#include "layers/backend/cuda/hopper/tile.cuh"

namespace baton::cuda::hopper {

/// Describes a 16-bit matrix to the copy engine, in panels of a tile with this many rows. What lies
/// outside the matrix reads as zeros.
inline CUtensorMap map_panels(const Tensor& matrix, unsigned rows) {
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

/// A barrier in shared memory that counts arrivals and copied bytes, and is used again and again.
struct Signal {
  std::uint64_t state;

  BATON_DEVICE void initialize(unsigned arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(arrivals)
                 : "memory");
  }

  /// One arrival. The round also waits for copies of this many bytes.
  BATON_DEVICE void arrive(unsigned bytes = 0) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes)
        : "memory");
  }

  /// Rounds count from zero. The round before must have ended, and the one after must not.
  BATON_DEVICE void wait(unsigned round) {
    for (unsigned ended = 0; ended == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
          "selp.u32 %0, 1, 0, p; }"
          : "=r"(ended)
          : "r"(shared_address(this)), "r"(round % 2)
          : "memory");
    }
  }

  BATON_DEVICE void copy(void* to, const void* from, unsigned bytes) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(this))
        : "memory");
  }

  template <int kRows, int kDepth>
  BATON_DEVICE void copy(Tile<kRows, kDepth>& to, const CUtensorMap& from, int first_row) {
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

/// The signals of a ring of stages. The block's first thread fills them, and all warps read each.
template <int kStages>
struct Ring {
  /// This leaves one stage for a warp that lags behind.
  static constexpr int kAhead = kStages - 2;
  Signal filled[kStages];
  Signal read[kStages];

  BATON_DEVICE void initialize() {
    for (Signal& signal : filled) signal.initialize(1);
    for (Signal& signal : read) signal.initialize(kThreads / kWarp);
  }

  /// Returns the signal for the copies that fill the stage of this turn.
  BATON_DEVICE Signal& claim(unsigned turn, unsigned bytes) {
    if (turn >= kStages) read[turn % kStages].wait(turn / kStages - 1);
    filled[turn % kStages].arrive(bytes);
    return filled[turn % kStages];
  }

  BATON_DEVICE void await(unsigned turn) { filled[turn % kStages].wait(turn / kStages); }

  BATON_DEVICE void release(unsigned turn) {
    __syncwarp();
    if (threadIdx.x % kWarp == 0) read[turn % kStages].arrive();
  }
};

}  // namespace baton::cuda::hopper
