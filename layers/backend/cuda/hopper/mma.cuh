#pragma once

// The tile interface of recurrent/mma.cuh, on wgmma.

#include "layers/backend/cuda/hopper/instructions.cuh"
#include "layers/backend/cuda/recurrent/mma.cuh"

namespace baton::cuda::recurrent {

struct Wgmma {
  static BATON_DEVICE void publish() { hopper::sync_for_wgmma(); }

  template <typename T, int kHalves>
  static BATON_DEVICE void multiply(Sums& sums, const Fragment* weights, const Operand& operand,
                                    int first_half, int /*sentences*/) {
    const std::uint64_t b =
        operand.descriptor() + Operand::to_col(first_half * kHalfDepth + warpgroup_col(own_warp()));
    hopper::run_wgmma(sums, [&] {
#pragma unroll
      for (int step = 0; step < kHalves * kHalfSteps; ++step) {
        hopper::wgmma<T>(sums, weights[step], b + Operand::to_col(step_col(step)));
      }
    });
  }

  template <typename T>
  static BATON_DEVICE void multiply(Sums& sums, const WeightTile& weights, const Operand& operand,
                                    int /*sentences*/) {
    const std::uint64_t a = weights.descriptor() + WeightTile::to_col(warpgroup_col(own_warp()));
    const std::uint64_t b = operand.descriptor() + Operand::to_col(warpgroup_col(own_warp()));
    hopper::run_wgmma(sums, [&] {
#pragma unroll
      for (int step = 0; step < 2 * kHalfSteps; ++step) {
        const unsigned col = step_col(step);
        hopper::wgmma<T>(sums, a + WeightTile::to_col(col), b + Operand::to_col(col));
      }
    });
  }
};

}  // namespace baton::cuda::recurrent
