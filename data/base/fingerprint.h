#pragma once

#include <xxhash.h>

#include <cstdint>
#include <span>

namespace baton::data {

/// Folds `values` into `fingerprint`. Checkpoints store the results, so the method must not change.
template <typename T>
std::uint64_t extend_fingerprint(std::uint64_t fingerprint, std::span<const T> values) {
  return XXH3_64bits_withSeed(values.data(), values.size_bytes(), fingerprint);
}

}  // namespace baton::data
