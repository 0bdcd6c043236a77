#pragma once

#include <cstdint>

/// The inner loops of int8 products. All give exactly the same sums.
namespace baton::cpu::int8 {

/// Operands lie in tiles of 16 lines of 64 bytes, as AMX reads them. In a tile of activations, a
/// line is 64 levels of one row. In a tile of weights, it is 4 levels for each of 16 outputs.
inline constexpr std::int64_t kTileSide = 16;
inline constexpr std::int64_t kTileDepth = 64;
inline constexpr std::int64_t kTileBytes = kTileSide * kTileDepth;
/// A block of the result has up to this many rows, and exactly this many outputs.
inline constexpr std::int64_t kBlockSide = 2 * kTileSide;

/// One block's share of one segment of the depth.
struct Block {
  std::int64_t rows = 0;
  std::int64_t steps = 0;                    ///< Tiles along the depth.
  const std::int8_t* activations = nullptr;  ///< [2, steps] tiles
  const std::int32_t* row_sums = nullptr;    ///< Of each row's levels.
  const std::int8_t* weights = nullptr;      ///< [steps, 2] tiles
  std::int32_t* sums = nullptr;              ///< [kBlockSide, kBlockSide], aligned to a line

  /// Weights to bring into the cache meanwhile: this many lines in each step.
  const std::int8_t* upcoming = nullptr;
  std::int64_t upcoming_lines = 0;
};

#ifdef __x86_64__
/// The calling thread must hold an `Amx`.
void sum_by_amx(const Block& block);
void sum_by_avx512_vnni(const Block& block);
void sum_by_avx_vnni(const Block& block);
void sum_by_avx2(const Block& block);
#endif

struct Kernel {
  void (*sum)(const Block& block) = nullptr;
  bool uses_amx = false;

  explicit operator bool() const { return sum != nullptr; }
};

}  // namespace baton::cpu::int8
