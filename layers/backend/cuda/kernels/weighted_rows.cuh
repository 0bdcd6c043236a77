#pragma once

// Sums of rows in global memory under 16 sets of factors at once, on the tensor cores.
//
// A warp takes kWarpCols columns. An MMA pairs neighbours along k, which here are two rows. So a
// thread reads chunk g of four rows, MMA j takes element j of each, and the thread ends up with
// chunks 2q and 2q + 1 for two of the sets.

#include "layers/backend/cuda/kernels/tensor_cores.cuh"

namespace baton::cuda {

using gpu::kWarpCols;

template <typename T>
class WeightedRows {
 public:
  static constexpr int kSets = 16;
  static constexpr int kParts = 4;  ///< The chunks of the result that a thread has.

  static BATON_DEVICE int set_of(int part) { return threadIdx.x % kWarp / 4 + part / 2 * 8; }
  static BATON_DEVICE int col_of(int part) { return (threadIdx.x % 4 * 2 + part % 2) * kChunk; }

  /// `row(k)` is the address of the warp's columns, and `factor(set, k)` a float, for k < `count`.
  template <typename Row, typename Factor>
  BATON_DEVICE WeightedRows(int count, Row row, Factor factor) {
    for (int first = 0; first < count; first += 32) {
      const auto k_of = [&](int i) { return first + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; };
      unsigned words[8][4];
      Packed<T, 2> factors[2][4];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int k = min(static_cast<int>(k_of(i)), count - 1);
        const uint4 x = reinterpret_cast<const uint4*>(row(k))[threadIdx.x % kWarp / 4];
        words[i][0] = x.x, words[i][1] = x.y, words[i][2] = x.z, words[i][3] = x.w;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const float own = factor(set_of(2 * half), k);
          factors[i / 4][i / 2 % 2 * 2 + half].values[i % 2] =
              static_cast<T>(k_of(i) == k ? own : 0);
        }
      }
      add(factors[0], words);
      add(factors[1], words + 4);
    }
  }

  BATON_DEVICE Floats<kChunk> part(int index) const {
    Floats<kChunk> chunk;
#pragma unroll
    for (int j = 0; j < kChunk; ++j) chunk[j] = sums_[j][index];
    return chunk;
  }

 private:
  /// 16 rows, of which the thread has read four.
  BATON_DEVICE void add(const Packed<T, 2> (&factors)[4], const unsigned (*words)[4]) {
    unsigned a[4];
    memcpy(a, factors, sizeof a);
#pragma unroll
    for (int j = 0; j < kChunk; ++j) {
      const unsigned halves = j % 2 == 0 ? 0x5410 : 0x7632;
      mma_sync<T>(sums_[j], a, __byte_perm(words[0][j / 2], words[1][j / 2], halves),
                  __byte_perm(words[2][j / 2], words[3][j / 2], halves));
    }
  }

  float sums_[kChunk][kParts] = {};
};

}  // namespace baton::cuda
