#pragma once

#include "layers/backend/cpu/gemm/lanes.h"

namespace baton::cpu {

/// A kernel for `PackedBlocks` that multiplies fp32 numbers on a matrix unit for bf16.
///
/// The 24 bits of an fp32 number are exactly the sum of three bf16 numbers: a high, a middle and a
/// low piece. The unit multiplies pieces exactly and adds in fp32. Of the nine products of pieces,
/// the three smallest are left out, and are each no larger than fp32's rounding of the product.
/// The unit rounds the running sum less often than vector code, so the error is smaller in all.
/// An infinite operand gives NaN.
template <typename Tiles>
class TileKernel {
 public:
  static constexpr std::int64_t kRows = 32;
  static constexpr std::int64_t kCols = 32;
  static constexpr std::int64_t kDepth = 256;
  /// The room for a packed row, and for a packed column.
  static constexpr std::int64_t kRowFloats = kDepth * 3 / 2;
  static constexpr std::int64_t kColFloats = kRowFloats;

  static void pack_left(const View& view, float* to) {
    for_corners(view, kRows, kStep, [&](std::int64_t row, std::int64_t col) {
      float* step = to + row * kRowFloats + col / kStep * kStepFloats;
      for (int half = 0; half < 2; ++half) {
        const std::int64_t first = row + half * kSide;
        split({view, first, col}, {view, first, col + kSide}, step + half * kTileFloats);
      }
    });
  }

  static void pack_right(const View& view, float* to) {
    for (std::int64_t row = 0; row < view.rows; row += kStep, to += kStepFloats) {
      for (int half = 0; half < 2; ++half) {
        const std::int64_t first = half * kSide;
        split({view, row, first}, {view, row + kSide, first}, to + half * kTileFloats);
      }
    }
  }

  /// Meanwhile it fetches `lines` lines from `next`.
  static void multiply(const float* left, const float* right, std::int64_t depth,
                       const Patch& patch, Prefetcher& next, std::int64_t lines) {
    const std::int64_t steps = ceil_div(depth, kStep);
    const std::int64_t each = ceil_div(lines, 6 * steps);
    Prefetcher ahead = next;
    Prefetcher result(patch.view());
    const auto fetch = [&] {
      for (std::int64_t i = 0; i < each; ++i) ahead.step();
      result.step();
      result.step();
    };
    Tiles::template zero<0>();
    Tiles::template zero<1>();
    Tiles::template zero<2>();
    Tiles::template zero<3>();
    for (std::int64_t step = 0; step < steps; ++step) {
      // The next call mostly has the same rows, and the columns that follow.
      multiply_step(left + step * kStepFloats, right + step * kStepFloats,
                    left + (step + 1 < steps ? step + 1 : 0) * kStepFloats, fetch);
    }
    next = ahead;
    alignas(64) float sums[kRows * kCols];
    Tiles::template store<0>(sums, kCols);
    Tiles::template store<1>(sums + kSide, kCols);
    Tiles::template store<2>(sums + kSide * kCols, kCols);
    Tiles::template store<3>(sums + kSide * kCols + kSide, kCols);
    write_patch<kSide, kCols>(sums, patch);
  }

 private:
  static constexpr std::int64_t kSide = 16;
  static constexpr std::int64_t kTileFloats = kSide * kSide;
  /// A step covers this much depth, with two tiles for each piece of an operand.
  static constexpr std::int64_t kStep = 2 * kSide;
  static constexpr std::int64_t kHigh = 0;
  static constexpr std::int64_t kMiddle = 2 * kTileFloats;
  static constexpr std::int64_t kLow = 4 * kTileFloats;
  static constexpr std::int64_t kStepFloats = 6 * kTileFloats;

  using L = Lanes<kSide>;
  using Floats = L::Floats;
  using Bits = L::Bits;

  /// Tiles 0 to 3 hold sums, 4 and 5 a piece of the left operand, and 6 and 7 one of the right.
  /// Only one piece changes between products, and each tile is loaded straight after its last use.
  template <typename Fetch>
  static void multiply_step(const float* left, const float* right, const float* next_left,
                            const Fetch& fetch) {
    // On a busy host the unit has spells at half speed, in which fetching the next step into the
    // first-level cache between the products gains a third. At other times it costs nothing.
    std::int64_t warmed = 0;
    const auto add = [&](void (*multiply_tiles)()) {
      multiply_tiles();
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i, warmed += kLineFloats) {
        __builtin_prefetch(next_left + warmed);
        __builtin_prefetch(right + kStepFloats + warmed);
      }
    };
    const auto multiply_then_load_left = [&](const float* piece) {
      add(Tiles::template multiply<0, 4, 6>);
      add(Tiles::template multiply<1, 4, 7>);
      if (piece != nullptr) Tiles::template load<4>(piece);
      add(Tiles::template multiply<2, 5, 6>);
      add(Tiles::template multiply<3, 5, 7>);
      if (piece != nullptr) Tiles::template load<5>(piece + kTileFloats);
      fetch();
    };
    const auto multiply_then_load_right = [&](const float* piece) {
      add(Tiles::template multiply<0, 4, 6>);
      add(Tiles::template multiply<2, 5, 6>);
      Tiles::template load<6>(piece);
      add(Tiles::template multiply<1, 4, 7>);
      add(Tiles::template multiply<3, 5, 7>);
      Tiles::template load<7>(piece + kTileFloats);
      fetch();
    };
    Tiles::template load<4>(left + kHigh);
    Tiles::template load<6>(right + kLow);
    Tiles::template load<5>(left + kHigh + kTileFloats);
    Tiles::template load<7>(right + kLow + kTileFloats);
    multiply_then_load_right(right + kMiddle);  // high, low
    multiply_then_load_right(right + kHigh);    // high, middle
    multiply_then_load_left(left + kLow);       // high, high
    multiply_then_load_left(left + kMiddle);    // low, high
    multiply_then_load_right(right + kMiddle);  // middle, high
    multiply_then_load_left(nullptr);           // middle, middle
  }

  /// Writes a tile of each piece. An element pairs two numbers that are `kSide` apart in depth.
  static void split(const Square<kSide>& first, const Square<kSide>& second, float* to) {
    constexpr std::uint32_t kUpper = 0xffff0000;
    constexpr std::uint32_t kHalfUnit = 0x8000;
#pragma GCC unroll 2
    for (int row = 0; row < kSide; ++row, to += kSide) {
      Floats a;
      Floats b;
      L::load(a, first.row(row));
      L::load(b, second.row(row));
      // Casts between vectors keep the bits.
#pragma GCC unroll 2
      for (const std::int64_t piece : {kHigh, kMiddle}) {
        const Bits rounded_a = ((Bits)a + kHalfUnit) & kUpper;
        const Bits rounded_b = ((Bits)b + kHalfUnit) & kUpper;
        L::store(to + piece, (Floats)(rounded_a >> 16 | rounded_b));
        a -= (Floats)rounded_a;
        b -= (Floats)rounded_b;
      }
      L::store(to + kLow, (Floats)((Bits)a >> 16 | ((Bits)b & kUpper)));
    }
  }
};

}  // namespace baton::cpu
