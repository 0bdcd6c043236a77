#pragma once

// The tile interface of the persistent kernels: sums += weights operand^T, for a CTA's 64 rows of
// weights and a batch tile. This file has it on mma.sync, and hopper/mma.cuh on wgmma.
//
// A CTA is two warpgroups, which split k between them, and each of their warps has 16 rows. A
// k-block has two halves, of which a narrow layer needs only the first.

#include "layers/backend/cuda/kernels/tensor_cores.cuh"
#include "layers/backend/cuda/recurrent/pairs.cuh"

namespace baton::cuda::recurrent {

inline constexpr int kThreads = 2 * kWarpgroup;
inline constexpr int kWarps = kThreads / kWarp;
inline constexpr int kHalfDepth = kBlockDepth / 2;
/// The MMAs of a warpgroup in each half.
inline constexpr int kHalfSteps = kHalfDepth / 2 / kMmaK;

using Operand = Tile<kBatchTile, kBlockDepth>;
using WeightTile = Tile<kOwnRows, kBlockDepth>;
static_assert(sizeof(Operand) == kOperandBytes && sizeof(WeightTile) == kWeightTileBytes);

/// A warp's sums [16, kBatchTile], four for every eight sentences.
using Sums = float[16];

/// The shuffle tells the compiler that all lanes agree. It also keeps what follows from it within
/// the loop over positions, where hoisting it would spill registers.
BATON_DEVICE unsigned own_warp() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarp, 0);
}

/// The first column of one of a warp's MMAs is the sum of these.
BATON_DEVICE unsigned warpgroup_col(unsigned warp) {
  return warp / 4 * (kHalfDepth / 2);
}

constexpr BATON_DEVICE unsigned step_col(unsigned step) {
  return step / kHalfSteps * kHalfDepth + step % kHalfSteps * kMmaK;
}

/// A warp's sums += kSteps fragments times the operand from `first_col` on, which starts a panel.
/// Columns beyond `sentences` may be left out.
template <typename T, int kSteps>
BATON_DEVICE void multiply_fragments(Sums& sums, const Fragment* weights, const Operand& operand,
                                     unsigned first_col, int sentences) {
  const unsigned lane = threadIdx.x % kWarp;
  const uint4* const panel = operand.chunks + first_col / 64 * Operand::kPanelChunks;
  const uint4* const rows[] = {panel + Operand::index_of(lane % 8, lane / 8),
                               panel + Operand::index_of(lane % 8, lane / 8 + 4)};
#pragma unroll
  for (int n = 0; n < kBatchTile / 8; ++n) {
    if (kSteps >= kHalfSteps && n == 3 && sentences <= 24) break;
    // Two chains, so that one MMA need not wait for the last.
    float chains[2][4] = {{sums[4 * n], sums[4 * n + 1], sums[4 * n + 2], sums[4 * n + 3]}};
#pragma unroll
    for (int step = 0; step < kSteps; step += 2) {
      unsigned b[4];
      ldmatrix<false>(b, rows[step / 2 % 2] + step_col(step) / 64 * Operand::kPanelChunks + 64 * n);
      mma_sync<T>(chains[0], weights[step], b[0], b[1]);
      mma_sync<T>(chains[1], weights[step + 1], b[2], b[3]);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[4 * n + i] = chains[0][i] + chains[1][i];
  }
}

struct MmaSync {
  /// After this, MMAs see what the CTA has written to shared memory.
  static BATON_DEVICE void publish() { __syncthreads(); }

  /// With the weights in registers, for kHalves from `first_half` on.
  template <typename T, int kHalves>
  static BATON_DEVICE void multiply(Sums& sums, const Fragment* weights, const Operand& operand,
                                    int first_half, int sentences) {
    multiply_fragments<T, kHalves * kHalfSteps>(
        sums, weights, operand, first_half * kHalfDepth + warpgroup_col(own_warp()), sentences);
  }

  /// With the weights in shared memory, for both halves.
  template <typename T>
  static BATON_DEVICE void multiply(Sums& sums, const WeightTile& weights, const Operand& operand,
                                    int sentences) {
    const unsigned lane = threadIdx.x % kWarp;
    const unsigned warp = own_warp();
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      Fragment fragments[kHalfSteps];
#pragma unroll
      for (int step = 0; step < kHalfSteps; ++step) {
        const unsigned col = half * kHalfDepth + warpgroup_col(warp) + step * kMmaK;
        ldmatrix<false>(fragments[step],
                        &weights.chunk(warp % 4 * 16 + lane % 16, col / kChunk + lane / 16));
      }
      multiply<T, 1>(sums, fragments, operand, half, sentences);
    }
  }
};

}  // namespace baton::cuda::recurrent
