#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

// Loading a corpus is bound by mispredicted branches. Looking at eight bytes at once finds the end
// of most words without one.

namespace baton::data {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::uint64_t kEachByte = 0x0101010101010101;
inline constexpr std::uint64_t kTopBits = 0x80 * kEachByte;

/// The first eight bytes of `text`, the first one lowest, filled up with zeros.
inline std::uint64_t first_eight(std::string_view text) {
  std::uint64_t bytes = 0;
  if (text.size() >= sizeof bytes) {
    std::memcpy(&bytes, text.data(), sizeof bytes);
  } else {
    text.copy(reinterpret_cast<char*>(&bytes), sizeof bytes);
  }
  return bytes;
}

/// How many bytes come before the first one that has its top bit set: 8 if none has.
inline std::size_t before_top_bit(std::uint64_t bytes) {
  return static_cast<std::size_t>(std::countr_zero(bytes & kTopBits)) / 8;
}

}  // namespace baton::data
