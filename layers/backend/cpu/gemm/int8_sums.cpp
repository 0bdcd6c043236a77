#include "layers/backend/cpu/gemm/int8_sums.h"

#ifdef __x86_64__

#include <immintrin.h>

#include <cstring>

#include "layers/backend/cpu/gemm/amx.h"

namespace baton::cpu::int8 {
namespace {

/// VNNI multiplies unsigned bytes by signed ones. So this is added to each weight, and the sums
/// start at minus this times the row's sum.
constexpr std::int32_t kWeightOffset = 128;
/// Up to this many rows, vectors keep up with memory as well as AMX does.
constexpr std::int64_t kMostRowsWithoutAmx = 2;

const std::int8_t* activations_at(const Block& block, std::int64_t row, std::int64_t step) {
  return block.activations + (row / kTileSide * block.steps + step) * kTileBytes +
         row % kTileSide * kTileDepth;
}

const std::int8_t* weights_at(const Block& block, std::int64_t step, std::int64_t half) {
  return block.weights + (2 * step + half) * kTileBytes;
}

std::int32_t four_levels(const std::int8_t* levels) {
  std::int32_t word = 0;
  std::memcpy(&word, levels, sizeof word);
  return word;
}

/// Fetches the `part`th of `parts` shares of the upcoming weights of one step.
void prefetch(const Block& block, std::int64_t step, std::int64_t part = 0,
              std::int64_t parts = 1) {
  const std::int8_t* lines = block.upcoming + step * block.upcoming_lines * kTileDepth;
  for (std::int64_t line = part; line < block.upcoming_lines; line += parts) {
    __builtin_prefetch(lines + line * kTileDepth, 0, 2);
  }
}

/// Sums `kRows` rows from `row` on, for both halves of the outputs.
struct Avx512Vnni {
  static constexpr int kMostRows = 8;

  template <int kRows>
  __attribute__((target("avx512f,avx512vnni"))) static void sum(const Block& block,
                                                                std::int64_t row) {
    const std::int64_t passes = (block.rows + kMostRows - 1) / kMostRows;
    const __m512i offset = _mm512_set1_epi8(static_cast<char>(kWeightOffset));
    __m512i sums[kRows][2];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      sums[r][0] = sums[r][1] = _mm512_set1_epi32(-kWeightOffset * block.row_sums[row + r]);
    }
    for (std::int64_t step = 0; step < block.steps; ++step) {
      prefetch(block, step, row / kMostRows, passes);
      const std::int8_t* a = activations_at(block, row, step);
      const std::int8_t* w = weights_at(block, step, 0);
      for (int line = 0; line < kTileSide; ++line, a += 4, w += kTileDepth) {
        const __m512i weights[] = {_mm512_load_si512(w) ^ offset,
                                   _mm512_load_si512(w + kTileBytes) ^ offset};
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) {
          const __m512i levels = _mm512_set1_epi32(four_levels(a + r * kTileDepth));
          sums[r][0] = add_products(sums[r][0], weights[0], levels);
          sums[r][1] = add_products(sums[r][1], weights[1], levels);
        }
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      _mm512_store_si512(block.sums + (row + r) * kBlockSide, sums[r][0]);
      _mm512_store_si512(block.sums + (row + r) * kBlockSide + kTileSide, sums[r][1]);
    }
  }

  /// With the intrinsic, GCC 12 copies the sums to another register and back.
  __attribute__((target("avx512f,avx512vnni"))) static __m512i add_products(__m512i sums,
                                                                            __m512i weights,
                                                                            __m512i levels) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(levels));
    return sums;
  }
};

/// The same in 256-bit vectors, one half of the outputs after the other.
template <bool kVnni>
struct Avx2 {
  static constexpr int kMostRows = 4;
  static constexpr int kLanes = 8;

  template <int kRows>
  __attribute__((target("avx2"))) static void sum(const Block& block, std::int64_t row) {
    const std::int64_t passes = 2 * ((block.rows + kMostRows - 1) / kMostRows);
    for (int half = 0; half < 2; ++half) {
      __m256i sums[kRows][2];
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        sums[r][0] = sums[r][1] =
            _mm256_set1_epi32(kVnni ? -kWeightOffset * block.row_sums[row + r] : 0);
      }
      for (std::int64_t step = 0; step < block.steps; ++step) {
        prefetch(block, step, 2 * (row / kMostRows) + half, passes);
        const std::int8_t* a = activations_at(block, row, step);
        const auto* w = reinterpret_cast<const __m256i*>(weights_at(block, step, half));
#pragma GCC unroll 1
        for (int line = 0; line < kTileSide; ++line, a += 4, w += 2) {
#pragma GCC unroll 4
          for (int r = 0; r < kRows; ++r) {
            const __m256i levels = _mm256_set1_epi32(four_levels(a + r * kTileDepth));
            sums[r][0] = add_products(sums[r][0], w[0], levels);
            sums[r][1] = add_products(sums[r][1], w[1], levels);
          }
        }
      }
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        std::int32_t* to = block.sums + (row + r) * kBlockSide + half * kTileSide;
        _mm256_store_si256(reinterpret_cast<__m256i*>(to), sums[r][0]);
        _mm256_store_si256(reinterpret_cast<__m256i*>(to + kLanes), sums[r][1]);
      }
    }
  }

  __attribute__((target("avx2"))) static __m256i add_products(__m256i sums, __m256i weights,
                                                              __m256i levels) {
    if constexpr (kVnni) {
      const __m256i raised = weights ^ _mm256_set1_epi8(static_cast<char>(kWeightOffset));
      __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(raised), "x"(levels));
    } else {
      // An offset would overflow the 16-bit sums of pairs, so the sign moves to the other factor.
      const __m256i pairs =
          _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(levels, weights));
      const __m256i fours = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
      __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(fours));
    }
    return sums;
  }
};

/// Covers the rows from `row` on with as few calls as possible.
template <typename Unit, int kRows = Unit::kMostRows>
void sum_rows(const Block& block, std::int64_t row = 0) {
  for (; row + kRows <= block.rows; row += kRows) Unit::template sum<kRows>(block, row);
  if constexpr (kRows > 1) sum_rows<Unit, kRows - 1>(block, row);
}

/// Tiles 0 to 3 hold sums, 4 and 5 activations, and 6 and 7 weights.
template <bool kTwoTilesOfRows>
void sum_tiles(const Block& given) {
  const Block block = given;  // A copy can stay in registers while the tiles touch memory.
  Amx::zero<0>();
  Amx::zero<1>();
  Amx::zero<2>();
  Amx::zero<3>();
  for (std::int64_t step = 0; step < block.steps; ++step) {
    Amx::load_once<4>(activations_at(block, 0, step));
    Amx::load<6>(weights_at(block, step, 0));
    Amx::multiply_int8<0, 4, 6>();
    Amx::load<7>(weights_at(block, step, 1));
    Amx::multiply_int8<1, 4, 7>();
    if constexpr (kTwoTilesOfRows) {
      Amx::load_once<5>(activations_at(block, kTileSide, step));
      Amx::multiply_int8<2, 5, 6>();
      Amx::multiply_int8<3, 5, 7>();
    }
    prefetch(block, step);
  }
  Amx::store<0>(block.sums, kBlockSide);
  Amx::store<1>(block.sums + kTileSide, kBlockSide);
  if constexpr (kTwoTilesOfRows) {
    Amx::store<2>(block.sums + kTileSide * kBlockSide, kBlockSide);
    Amx::store<3>(block.sums + kTileSide * kBlockSide + kTileSide, kBlockSide);
  }
}

}  // namespace

void sum_by_amx(const Block& block) {
  if (block.rows <= kMostRowsWithoutAmx) return sum_by_avx512_vnni(block);
  if (block.rows <= kTileSide) return sum_tiles<false>(block);
  sum_tiles<true>(block);
}

void sum_by_avx512_vnni(const Block& block) {
  sum_rows<Avx512Vnni>(block);
}

void sum_by_avx_vnni(const Block& block) {
  sum_rows<Avx2<true>>(block);
}

void sum_by_avx2(const Block& block) {
  sum_rows<Avx2<false>>(block);
}

}  // namespace baton::cpu::int8

#endif
