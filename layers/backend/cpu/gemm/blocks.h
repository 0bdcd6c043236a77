#pragma once

#include "layers/backend/cpu/gemm/multipliers.h"

namespace baton::cpu {

/// Multiplies a block on one thread, with a kernel that wants its operands packed.
///
/// The depth goes by in slices. A slice of `a` is packed whole, and stays in the second-level
/// cache. `b` is packed a few narrow panels at a time, just before their use, so weights that meet
/// only a batch of rows are read once. The kernel fetches what will be packed next.
template <typename Kernel>
class PackedBlocks {
 public:
  static constexpr std::int64_t kRows = Kernel::kRows;
  static constexpr std::int64_t kCols = Kernel::kCols;

  static void multiply(const View& a, const View& b, Patch c, float* scratch) {
    float* right = scratch;
    float* left = scratch + kRightFloats;
    const std::int64_t patches = ceil_div(c.rows, kRows) * ceil_div(c.cols, kCols);
    for (std::int64_t k = 0; k < a.cols; k += kDepth, c.accumulate = true) {
      Kernel::pack_left(a.part(0, k, a.rows, kDepth), left);
      Prefetcher next_slice(a.part(0, k + kDepth, a.rows, kDepth));
      const std::int64_t slice_lines = ceil_div(next_slice.lines(), patches);
      for (std::int64_t first = 0; first < c.cols; first += kGroupCols) {
        const View group = b.part(k, first, kDepth, kGroupCols);
        for (std::int64_t col = 0; col < group.cols; col += kCols) {
          Kernel::pack_right(group.part(0, col, kDepth, kCols), right + col * Kernel::kColFloats);
        }
        const bool last = first + kGroupCols >= c.cols;
        Prefetcher next_group(
            b.part(last ? k + kDepth : k, last ? 0 : first + kGroupCols, kDepth, kGroupCols));
        const std::int64_t lines =
            slice_lines +
            ceil_div(next_group.lines(), ceil_div(c.rows, kRows) * ceil_div(group.cols, kCols));
        for (std::int64_t row = 0; row < c.rows; row += kRows) {
          for (std::int64_t col = 0; col < group.cols; col += kCols) {
            Kernel::multiply(left + row * Kernel::kRowFloats, right + col * Kernel::kColFloats,
                             group.rows, c.part(row, first + col, kRows, kCols),
                             next_group.finished() ? next_slice : next_group, lines);
          }
        }
      }
    }
  }

 private:
  static constexpr std::int64_t kDepth = Kernel::kDepth;
  /// A group's results are runs of several lines, which memory takes faster than single ones.
  static constexpr std::int64_t kGroupCols = 4 * kCols;
  static constexpr std::int64_t kRightFloats = kGroupCols * Kernel::kColFloats;
  static_assert(kRightFloats + kMostBlockRows * Kernel::kRowFloats <= kScratchFloats);
};

}  // namespace baton::cpu
