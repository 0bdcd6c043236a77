#pragma once

// Matrices of 16-bit numbers as tensor cores take them: tiles in shared memory, and fragments in
// registers. The layouts are wgmma's, and suit ldmatrix and mma.sync as well.

#include <type_traits>

#include "layers/backend/cuda/kernels/device_math.cuh"

namespace baton::cuda {

/// Four warps, which share the 64 rows of a product.
inline constexpr int kWarpgroup = 128;
/// Elements along k in one MMA.
inline constexpr int kMmaK = 16;

/// The CTA's dynamic shared memory, aligned as swizzled tiles need.
template <typename Layout>
BATON_DEVICE Layout& shared_as() {
  extern __shared__ __align__(1024) unsigned char tiled_shared_memory[];
  return *reinterpret_cast<Layout*>(tiled_shared_memory);
}

/// Two neighbouring elements in a word. Any NaN becomes 0x7fff.
template <typename T>
BATON_DEVICE unsigned pack(float first, float second) {
  unsigned word = 0;
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 pair = __floats2half2_rn(first, second);
    memcpy(&word, &pair, sizeof word);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    memcpy(&word, &pair, sizeof word);
  }
  return word;
}

template <typename T>
BATON_DEVICE unsigned pack(const Floats<2>& pair) {
  return pack<T>(pair[0], pair[1]);
}

template <typename T>
BATON_DEVICE Floats<2> unpack(unsigned word) {
  if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return {{__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000U)}};
  } else {
    Packed<T, 2> packed;
    memcpy(static_cast<void*>(&packed), &word, sizeof word);
    return widen(packed);
  }
}

/// [kRows, kDepth], in panels of 64 columns. Within a panel's row of 128 bytes, the chunks are
/// swizzled by the row's number, so that a column of chunks covers all banks.
template <int kRows, int kDepth>
struct alignas(1024) Tile {
  static constexpr int kPanelChunks = kRows * 8;
  uint4 chunks[kRows * kDepth / kChunk];

  static BATON_DEVICE unsigned index_of(unsigned row, unsigned chunk) {
    return chunk / 8 * kPanelChunks + row * 8 + (chunk % 8 ^ row % 8);
  }
  BATON_DEVICE uint4& chunk(unsigned row, unsigned index) { return chunks[index_of(row, index)]; }
  BATON_DEVICE const uint4& chunk(unsigned row, unsigned index) const {
    return chunks[index_of(row, index)];
  }

  /// The elements at an even column and the next.
  BATON_DEVICE unsigned& pair(unsigned row, unsigned col) {
    return reinterpret_cast<unsigned*>(&chunk(row, col / kChunk))[col % kChunk / 2];
  }

  /// The wgmma descriptor of all rows from column 0 on. It gives the address, the distances between
  /// panels and between groups of eight rows, all in chunks, and the swizzle.
  BATON_DEVICE std::uint64_t descriptor() const {
    const unsigned low = (shared_address(chunks) & 0x3ffff) >> 4 | kPanelChunks << 16;
    return std::uint64_t{1024 >> 4 | 1 << 30} << 32 | low;
  }
  /// What to add to it to start at another column or row.
  static constexpr BATON_DEVICE unsigned to_col(unsigned col) {
    return col / 64 * kPanelChunks + col % 64 / kChunk;
  }
  static constexpr BATON_DEVICE unsigned to_row(unsigned row) { return row * 8; }
};

/// Where a thread's fragment of a warpgroup's accumulator lies: in rows `row` and `row` + 8, and in
/// columns `col` and `col` + 1 of every eight.
struct FragmentCoord {
  unsigned row = threadIdx.x % kWarpgroup / kWarp * 16 + threadIdx.x % kWarp / 4;
  unsigned col = threadIdx.x % 4 * 2;
};

/// A warp's A operand [16, 16], as in tensor_cores.cuh.
using Fragment = unsigned[4];

}  // namespace baton::cuda
