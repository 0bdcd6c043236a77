#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace baton::data {

/// SplitMix64. A resumed run deals its epoch again from these numbers, so they must not change;
/// those of std::shuffle and the standard distributions differ between libraries.
class Random {
 public:
  Random(std::uint64_t seed, std::int64_t epoch)
      : state_(mix(mix(seed + kStep) + static_cast<std::uint64_t>(epoch))) {}

  /// A generator of its own for each `index`.
  Random fork(std::int64_t index) const { return {state_, index}; }

  std::uint32_t bits() { return static_cast<std::uint32_t>(next() >> 32); }
  /// A number from 0 to `bound` - 1. With a 32-bit bound the bias is under one part in 2^32.
  std::uint32_t below(std::uint32_t bound) { return static_cast<std::uint32_t>(next() % bound); }
  /// True with this probability.
  bool chance(double probability) { return bits() < probability * 0x1p32; }

 private:
  static constexpr std::uint64_t kStep = 0x9E3779B97F4A7C15;

  static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }
  std::uint64_t next() { return mix(state_ += kStep); }

  std::uint64_t state_;
};

inline std::vector<std::uint32_t> shuffled_indices(std::size_t count, Random random) {
  std::vector<std::uint32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0U);
  for (auto left = static_cast<std::uint32_t>(count); left > 1; --left) {
    std::swap(indices[left - 1], indices[random.below(left)]);
  }
  return indices;
}

}  // namespace baton::data
