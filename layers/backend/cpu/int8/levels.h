#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "layers/backend/cpu/kernels/vector_math.h"

/// Rounding to int8, to be inlined into a BATON_VECTORISED function.
namespace baton::cpu {

/// -128 is never used, so a level can be negated, and two products add up within 16 bits.
inline constexpr float kTopLevel = 127;

/// Not finite if one of the values is not.
inline float scale_of(const float* values, std::int64_t count) {
  // Magnitudes sort as their bits do, with NaN on top.
  std::int32_t top = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int32_t magnitude = std::bit_cast<std::int32_t>(values[i]) & 0x7FFFFFFF;
    top = magnitude > top ? magnitude : top;
  }
  return std::bit_cast<float>(top) / kTopLevel;
}

/// To the nearest level. Returns the sum of the levels.
inline std::int32_t round_to_levels(const float* values, std::int64_t count, float scale,
                                    std::int8_t* levels) {
  // Adding this leaves the rounded number in the lowest bits.
  constexpr float kRounder = 0x1.8p23F;
  if (!std::isnormal(scale)) {
    std::fill_n(levels, count, 0);
    return 0;
  }
  const float factor = 1 / scale;
  std::int32_t sum = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int32_t level = std::bit_cast<std::int32_t>(values[i] * factor + kRounder) -
                               std::bit_cast<std::int32_t>(kRounder);
    levels[i] = static_cast<std::int8_t>(level);
    sum += level;
  }
  return sum;
}

}  // namespace baton::cpu
