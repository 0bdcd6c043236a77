#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define BATON_SHARED __host__ __device__ inline
#else
#define BATON_SHARED inline
#endif

/// Counter-based random numbers, the same on every back end. A number depends only on what it is
/// for, never on how many were drawn before it, so no split of the work can change it.
namespace baton::random {

/// A new key from `key` and one more coordinate (SplitMix64's mixer).
BATON_SHARED std::uint64_t derive(std::uint64_t key, std::uint64_t coordinate) {
  std::uint64_t x = key + (coordinate + 1) * 0x9e3779b97f4a7c15ULL;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

/// 32 random bits for element `index` under `key`. It keeps to 32-bit arithmetic, which vector
/// units and GPUs do at full rate.
BATON_SHARED std::uint32_t bits(std::uint64_t key, std::uint32_t index) {
  std::uint32_t x = (index + static_cast<std::uint32_t>(key)) * 0x9e3779b1U;
  x = ((x ^ (x >> 15)) + static_cast<std::uint32_t>(key >> 32)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

/// Uniform in the open interval (0, 1).
BATON_SHARED float uniform(std::uint64_t key, std::uint32_t index) {
  return (static_cast<float>(bits(key, index) >> 9) + 0.5F) * 0x1p-23F;
}

/// Adding this to each logit and taking the largest samples from their softmax.
BATON_SHARED float gumbel(std::uint64_t key, std::uint32_t index) {
  return -logf(-logf(uniform(key, index)));
}

enum class Distribution : std::uint8_t {
  kConstant,         ///< Always 1.
  kUniform,          ///< In (-1, 1).
  kTruncatedNormal,  ///< Standard normal, redrawn until it lies within two deviations.
};

BATON_SHARED float draw(Distribution distribution, std::uint64_t key, std::int64_t index) {
  if (distribution == Distribution::kConstant) return 1;
  const std::uint64_t element = derive(key, static_cast<std::uint64_t>(index));
  if (distribution == Distribution::kUniform) return 2 * uniform(element, 0) - 1;
  for (std::uint32_t attempt = 0;; attempt += 2) {
    const float radius = sqrtf(-2 * logf(uniform(element, attempt)));
    const float value = radius * cosf(6.2831853F * uniform(element, attempt + 1));
    if (fabsf(value) <= 2) return value;
  }
}

/// What a seed is used for. Each use draws from a key of its own.
enum class Use : std::uint8_t { kWeights, kDropout, kSampling };

BATON_SHARED std::uint64_t key_for(std::uint64_t seed, Use use, std::uint64_t coordinate) {
  return derive(derive(derive(0, seed), static_cast<std::uint64_t>(use)), coordinate);
}

}  // namespace baton::random
