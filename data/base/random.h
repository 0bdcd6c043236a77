#pragma once

#include <cstdint>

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

}  // namespace baton::data
