#pragma once

#include <bit>
#include <cstdint>

/// Arithmetic without branches or library calls, so that loops over it become vector code. Each
/// function is within a few units in the last place, and gives NaN for NaN.
namespace baton::cpu {

/// e^x = power (1 + rest).
struct SplitExp {
  float power;
  float rest;
};

/// Clamps x to the range, within -88 to 89. At those two ends the power is zero and infinite.
inline SplitExp split_exp(float x, float lowest, float highest) {
  x = x < lowest ? lowest : x;
  x = x > highest ? highest : x;
  // Adding this rounds to an integer, which lands in the low bits with fp32's exponent bias.
  constexpr float kRounder = 0x1.8p23F + 127;
  const float shifted = x * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  // ln 2 comes in two parts, of which the first times n is exact.
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;
  float series = 1.0F / 5040;
  series = series * r + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  return {std::bit_cast<float>(std::bit_cast<std::uint32_t>(shifted) << 23), series * (r * r) + r};
}

/// Zero below -87.7 and infinite above 88.4.
inline float fast_exp(float x) {
  const SplitExp e = split_exp(x, -88, 89);
  return e.power * (1 + e.rest);
}

inline float fast_sigmoid(float x) {
  return 1 / (1 + fast_exp(-x));
}

/// It goes by way of e^2x - 1, which keeps its relative accuracy near zero.
inline float fast_tanh(float x) {
  const SplitExp e = split_exp(2 * x, -20, 20);
  const float less_one = e.power * e.rest + (e.power - 1);
  return less_one / (less_one + 2);
}

}  // namespace baton::cpu
