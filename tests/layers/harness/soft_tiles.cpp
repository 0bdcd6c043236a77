#include "tests/layers/harness/soft_tiles.h"

#include <array>
#include <bit>

#include "layers/backend/cpu/gemm/blocks.h"
#include "layers/backend/cpu/gemm/tile_kernel.h"

namespace baton::testing {
namespace {

constexpr int kSide = 16;
using Tile = std::array<std::array<float, kSide>, kSide>;
thread_local std::array<Tile, 8> tiles;

float lower_half(float pair) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(pair) << 16);
}

float upper_half(float pair) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(pair) & 0xffff0000);
}

void add_product(Tile& sums, const Tile& left, const Tile& right) {
  for (int i = 0; i < kSide; ++i) {
    std::array<float, kSide> row{};
    for (int k = 0; k < kSide; ++k) {
      for (int j = 0; j < kSide; ++j) {
        row[j] += lower_half(left[i][k]) * lower_half(right[k][j]) +
                  upper_half(left[i][k]) * upper_half(right[k][j]);
      }
    }
    for (int j = 0; j < kSide; ++j) sums[i][j] += row[j];
  }
}

/// Stands in for `cpu::Amx`.
struct SoftTiles {
  template <int kTile>
  static void zero() {
    tiles[kTile] = {};
  }
  template <int kTile>
  static void load(const float* from) {
    for (int i = 0; i < kSide; ++i) std::copy_n(from + i * kSide, kSide, tiles[kTile][i].data());
  }
  template <int kTile>
  static void store(float* to, std::int64_t stride) {
    for (int i = 0; i < kSide; ++i) std::copy_n(tiles[kTile][i].data(), kSide, to + i * stride);
  }
  template <int kSums, int kLeft, int kRight>
  static void multiply() {
    add_product(tiles[kSums], tiles[kLeft], tiles[kRight]);
  }
};

}  // namespace

cpu::Method soft_tiles() {
  using Blocks = cpu::PackedBlocks<cpu::TileKernel<SoftTiles>>;
  return {Blocks::multiply, Blocks::kRows, Blocks::kCols};
}

}  // namespace baton::testing
