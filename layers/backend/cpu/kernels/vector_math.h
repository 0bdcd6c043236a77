#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "layers/backend/cpu/kernels/fast_math.h"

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

/// Loops over one row, to be inlined into a BATON_VECTORISED function.
namespace baton::cpu {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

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

/// to[i] = term(i), which may read to[i] but no other element of `to`.
template <typename T, typename Term>
inline void generate(T* to, std::int64_t count, const Term& term) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) to[i] = term(i);
}

inline void scale(float* values, std::int64_t count, float factor) {
  generate(values, count, [=](std::int64_t i) { return values[i] * factor; });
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
