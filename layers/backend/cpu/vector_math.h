#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>

/// Compiles a function, with all that it calls, once for each generation of x86 vector units. The
/// loader picks one. Such a function must not throw. Arm has NEON in its baseline.
#if !defined(__x86_64__) || !defined(__GLIBC__) || defined(__clang__) || \
    defined(__SANITIZE_THREAD__)
#define BATON_VECTORISED __attribute__((flatten))
#elif __GNUC__ >= 12
#define BATON_VECTORISED \
  __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define BATON_VECTORISED __attribute__((flatten, target_clones("avx512f", "avx2", "default")))
#endif

/// Arithmetic without branches or library calls, so that loops over it become vector code. Each
/// function is within a few units in the last place, and gives NaN for NaN.
namespace baton::cpu {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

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

/// Combines term(0) to term(count - 1) in a fixed order. The separate lanes fill several vector
/// registers, which hides the latency of each addition.
template <typename T, typename Term, typename Combine>
inline T reduce(std::int64_t count, T identity, const Term& term, const Combine& combine) {
  constexpr int kLanes = 32;
  std::array<T, kLanes> lanes;
  lanes.fill(identity);
  const auto take = [&](std::int64_t first, std::int64_t width) {
#pragma omp simd
    for (std::int64_t i = 0; i < width; ++i) lanes[i] = combine(lanes[i], term(first + i));
  };
  std::int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) take(first, kLanes);
  take(first, count - first);
#pragma GCC unroll 5
  for (int width = kLanes / 2; width > 0; width /= 2) {
    for (int i = 0; i < width; ++i) lanes[i] = combine(lanes[i], lanes[i + width]);
  }
  return lanes[0];
}

template <typename T = float, typename Term>
inline T sum_of(std::int64_t count, const Term& term) {
  return reduce(count, T{0}, term, [](T a, T b) { return a + b; });
}

/// Passes over NaN.
inline float max_of(const float* values, std::int64_t count) {
  return reduce(
      count, -kInfinity, [=](std::int64_t i) { return values[i]; },
      [](float a, float b) { return b > a ? b : a; });
}

/// Replaces each value by e^(value - shift), and returns the sum of those.
inline float exponentiate(float* values, std::int64_t count, float shift) {
  return sum_of(count, [=](std::int64_t i) { return values[i] = fast_exp(values[i] - shift); });
}

inline void scale(float* values, std::int64_t count, float factor) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) values[i] *= factor;
}

/// to[j] += the sum over i < count of term(i)(j). Four terms share each load and store of `to`.
template <typename Term>
inline void add_terms(float* to, std::int64_t cols, std::int64_t count, const Term& term) {
  std::int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    const auto a = term(i);
    const auto b = term(i + 1);
    const auto c = term(i + 2);
    const auto d = term(i + 3);
#pragma omp simd
    for (std::int64_t j = 0; j < cols; ++j) to[j] += (a(j) + b(j)) + (c(j) + d(j));
  }
  for (; i < count; ++i) {
    const auto a = term(i);
#pragma omp simd
    for (std::int64_t j = 0; j < cols; ++j) to[j] += a(j);
  }
}

}  // namespace baton::cpu
