#pragma once

#include <bit>

#include "layers/backend/cpu/gemm/lanes.h"

namespace baton::cpu {

/// Multiplies a few rows by transposed weights, as decoding does. Both operands run along the
/// depth, so each result is a dot product, and the weights are read once, where they lie.
template <int kWidth, int kHeight>
class DotKernel {
 public:
  static constexpr std::int64_t kRows = kHeight;
  static constexpr std::int64_t kCols = 4;

  static void multiply(const View& a, const View& b, Patch c, float* /*scratch*/) {
    const std::int64_t passes = (c.rows + kRows - 1) / kRows;
    for (std::int64_t col = 0; col < c.cols; col += kCols) {
      // Columns past the edge repeat the last one.
      const auto column = [&](std::int64_t j) { return b.at(0, std::min(col + j, c.cols - 1)); };
      const Columns columns{column(0), column(1), column(2), column(3)};
      for (std::int64_t pass = 0; pass < passes; ++pass) {
        // The passes share the fetching of the next columns.
        Columns next = columns;
        for (std::int64_t j = pass; j < kCols; j += passes) next[j] = column(kCols + j);
        multiply_patch(a.part(pass * kRows, 0, kRows, a.cols), columns, next,
                       c.part(pass * kRows, col, kRows, kCols));
      }
    }
  }

 private:
  using L = Lanes<kWidth>;
  using Floats = typename L::Floats;
  using Quad = Lanes<kCols>::Floats;
  using Columns = std::array<const float*, kCols>;

  template <int kUsed = kHeight>
  static void multiply_patch(const View& a, const Columns& columns, const Columns& next,
                             const Patch& patch) {
    if constexpr (kUsed > 1) {
      if (patch.rows < kUsed) return multiply_patch<kUsed - 1>(a, columns, next, patch);
    }
    Floats sums[kUsed][kCols] = {};
    const std::int64_t whole = a.cols / kWidth * kWidth;
    for (std::int64_t k = 0; k < whole; k += kWidth) {
      Floats rows[kUsed];
#pragma GCC unroll 8
      for (int row = 0; row < kUsed; ++row) L::load(rows[row], a.data + row * a.stride + k);
#pragma GCC unroll 4
      for (int col = 0; col < kCols; ++col) {
        __builtin_prefetch(next[col] + k);
        Floats weights;
        L::load(weights, columns[col] + k);
#pragma GCC unroll 8
        for (int row = 0; row < kUsed; ++row) sums[row][col] += rows[row] * weights;
      }
    }
    float values[kUsed * kCols];
#pragma GCC unroll 8
    for (int row = 0; row < kUsed; ++row) {
      Quad total = totals(sums[row]);
      for (std::int64_t k = whole; k < a.cols; ++k) {
        total += *a.at(row, k) * Quad{columns[0][k], columns[1][k], columns[2][k], columns[3][k]};
      }
      Lanes<kCols>::store(values + row * kCols, total);
    }
    write_patch<kCols, kCols>(values, patch);
  }

  /// The sums of the lanes of four registers.
  static Quad totals(const Floats* sums) {
    Floats rows[] = {sums[0], sums[1], sums[2], sums[3]};
    L::template exchange<2>(rows[0], rows[2]);
    L::template exchange<2>(rows[1], rows[3]);
    rows[0] += rows[2];
    rows[1] += rows[3];
    L::template exchange<1>(rows[0], rows[1]);
    const auto quads = std::bit_cast<std::array<Quad, kWidth / kCols>>(rows[0] + rows[1]);
    Quad total = quads[0];
    for (std::size_t i = 1; i < quads.size(); ++i) total += quads[i];
    return total;
  }
};

}  // namespace baton::cpu
