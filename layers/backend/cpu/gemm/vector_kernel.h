#pragma once

#include "layers/backend/cpu/gemm/lanes.h"

namespace baton::cpu {

/// A kernel for `PackedBlocks` that keeps a patch's sums in `kHeight` pairs of vector registers.
template <int kWidth, int kHeight>
class VectorKernel {
 public:
  static constexpr std::int64_t kRows = kHeight;
  static constexpr std::int64_t kCols = 2 * kWidth;
  static constexpr std::int64_t kDepth = 256;
  /// The room for a packed row. The extra line puts rows in different sets of the cache.
  static constexpr std::int64_t kRowFloats = kDepth + kLineFloats;
  /// The room for a packed column.
  static constexpr std::int64_t kColFloats = kDepth;

  static void pack_left(const View& view, float* to) {
    for_corners(view, kWidth, kWidth, [&](std::int64_t row, std::int64_t col) {
      copy({view, row, col}, to + row * kRowFloats + col, kRowFloats);
    });
  }

  static void pack_right(const View& view, float* to) {
    for (std::int64_t row = 0; row < view.rows; row += kWidth) {
      for (std::int64_t col = 0; col < kCols; col += kWidth) {
        copy({view, row, col}, to + row * kCols + col, kCols);
      }
    }
  }

  /// It fetches from `next` at one pace, whatever number of lines is asked for.
  template <int kUsed = kHeight>
  static void multiply(const float* left, const float* right, std::int64_t depth,
                       const Patch& patch, Prefetcher& next, std::int64_t lines) {
    if constexpr (kUsed > 2) {
      if (patch.rows <= kUsed - 2) {
        return multiply<kUsed - 2>(left, right, depth, patch, next, lines);
      }
    }
    Floats sums[kUsed][2] = {};
    Prefetcher ahead = next;
    Prefetcher result(patch.view());
    // Packing has padded the depth with zeros, to a multiple of the width.
    for (std::int64_t first = 0; first < depth; first += 4) {
      ahead.step();
      result.step();
      // Unrolled, it makes GCC spill sums.
#pragma GCC unroll 1
      for (int k = 0; k < 4; ++k, ++left, right += kCols) {
        if constexpr (kWidth == kLineFloats) {
          __builtin_prefetch(right + kStepsAhead * kCols);
          __builtin_prefetch(right + kStepsAhead * kCols + kWidth);
        }
        Floats low;
        Floats high;
        L::load(low, right);
        L::load(high, right + kWidth);
#pragma GCC unroll 16
        for (int row = 0; row < kUsed; ++row) {
          sums[row][0] += left[row * kRowFloats] * low;
          sums[row][1] += left[row * kRowFloats] * high;
        }
      }
    }
    next = ahead;
    alignas(64) float values[kUsed * kCols];
#pragma GCC unroll 32
    for (int i = 0; i < 2 * kUsed; ++i) L::store(values + i * kWidth, sums[i / 2][i % 2]);
    write_patch<kWidth, kCols>(values, patch);
  }

 private:
  using L = Lanes<kWidth>;
  using Floats = typename L::Floats;

  /// The widest registers drain a panel faster than the processor fetches it unasked.
  static constexpr std::int64_t kStepsAhead = 12;

  static void copy(const Square<kWidth>& square, float* to, std::int64_t stride) {
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) L::copy(to + i * stride, square.row(i));
  }
};

}  // namespace baton::cpu
