#pragma once

// Matrices of 16-bit numbers in shared memory, in the 128-byte swizzled layout of wgmma.

#include "layers/backend/cuda/hopper/instructions.cuh"

namespace baton::cuda::hopper {

/// Every CTA here is two warpgroups.
inline constexpr int kThreads = 2 * kWarpgroup;
/// Elements along k in one wgmma.
inline constexpr int kWgmmaK = 16;

template <typename T>
BATON_DEVICE unsigned pack(const Floats<2>& pair) {
  return pack<T>(pair[0], pair[1]);
}

template <typename T>
BATON_DEVICE Floats<2> unpack(unsigned word) {
  Packed<T, 2> packed;
  memcpy(static_cast<void*>(&packed), &word, sizeof word);
  return widen(packed);
}

/// [kRows, kDepth], in panels of 64 columns. Within a panel's row of 128 bytes, the chunks are
/// swizzled by the row's number, so that a column of chunks covers all banks.
template <int kRows, int kDepth>
struct alignas(1024) Tile {
  static constexpr int kChunks = kDepth / kChunk;
  static constexpr int kPanelBytes = kRows * 128;
  uint4 chunks[kRows * kChunks];

  BATON_DEVICE uint4& chunk(unsigned row, unsigned index) {
    return chunks[(index / 8 * kRows + row) * 8 + (index % 8 ^ row % 8)];
  }

  /// The elements at an even column and the next.
  BATON_DEVICE unsigned& pair(unsigned row, unsigned col) {
    return reinterpret_cast<unsigned*>(&chunk(row, col / kChunk))[col % kChunk / 2];
  }

  /// The wgmma descriptor of all rows from column 0 on. It gives the address, the distances between
  /// panels and between groups of eight rows, all in chunks, and the swizzle.
  BATON_DEVICE std::uint64_t descriptor() const {
    const unsigned low = (shared_address(chunks) & 0x3ffff) >> 4 | kPanelBytes >> 4 << 16;
    return std::uint64_t{1024 >> 4 | 1 << 30} << 32 | low;
  }
  /// What to add to it to start at another column or row.
  static constexpr BATON_DEVICE unsigned to_col(unsigned col) {
    return col / 64 * (kPanelBytes >> 4) + col % 64 / kChunk;
  }
  static constexpr BATON_DEVICE unsigned to_row(unsigned row) { return row * 8; }

  /// Starts to copy `cols` elements from each `row_at(r)`. The rest, and a null row, are zeros.
  template <typename RowAt>
  BATON_DEVICE void start_loading(int cols, RowAt row_at) {
    const unsigned index = threadIdx.x % kChunks;
#pragma unroll 8
    for (int first = 0; first < kRows; first += kThreads / kChunks) {
      const unsigned row = first + threadIdx.x / kChunks;
      const auto* const from = row_at(row);
      if (from != nullptr && index * kChunk < cols) {
        copy_async(&chunk(row, index), from + index * kChunk);
      } else {
        chunk(row, index) = uint4{};
      }
    }
  }

  /// Takes the transpose of `depth` rows of a matrix, from this row and column on. The rest is
  /// zeros.
  BATON_DEVICE void load_transposed(const Tensor& matrix, int first_row, int first_col, int depth) {
    static_assert(kRows == 64 && kChunks % 32 == 0);
    const int row = threadIdx.x / 8 % 8 * kChunk;
#pragma unroll 2
    for (int index = threadIdx.x / 64 * 8 + threadIdx.x % 8; index < kChunks; index += 32) {
      Packed<unsigned, 4> square[kChunk] = {};
#pragma unroll
      for (int k = 0; k < kChunk; ++k) {
        if (index * kChunk >= depth) break;
        square[k] = *reinterpret_cast<const Packed<unsigned, 4>*>(
            at<std::uint16_t>(matrix, first_row + index * kChunk + k, first_col + row));
      }
#pragma unroll
      for (int r = 0; r < kChunk; ++r) {
        const auto join = [&](int k) {
          return __byte_perm(square[k].values[r / 2], square[k + 1].values[r / 2],
                             r % 2 == 0 ? 0x5410 : 0x7632);
        };
        chunk(row + r, index) = {join(0), join(2), join(4), join(6)};
      }
    }
  }
};

/// Where a thread's fragment of an accumulator lies: in rows `row` and `row` + 8, and in columns
/// `col` and `col` + 1 of every eight.
struct FragmentCoord {
  unsigned row = threadIdx.x % kWarpgroup / kWarp * 16 + threadIdx.x % kWarp / 4;
  unsigned col = threadIdx.x % 4 * 2;
};

/// A warpgroup's A operand [64, kDepth] in registers.
template <int kDepth>
struct Fragments {
  static constexpr int kSteps = kDepth / kWgmmaK;
  unsigned steps[kSteps][4];

  template <typename From>
  BATON_DEVICE void load(From& tile, unsigned first_row, unsigned first_col) {
    const FragmentCoord origin;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        steps[step][i] = tile.pair(first_row + origin.row + i % 2 * 8,
                                   first_col + step * kWgmmaK + i / 2 * 8 + origin.col);
      }
    }
  }
};

}  // namespace baton::cuda::hopper
