#include "data/text/utf8.h"

#include <fmt/format.h>
#include <unicode/ustring.h>
#include <unicode/utf8.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <stdexcept>

#include "data/base/eight_bytes.h"

namespace baton::data {
namespace {

/// As `decode_utf8`, but on invalid UTF-8 it stays where it is and returns a negative number.
UChar32 try_decode(std::string_view text, std::size_t& at) {
  if (at >= text.size()) return U_SENTINEL;
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  std::size_t next = at;
  UChar32 code_point = 0;
  U8_NEXT(bytes, next, text.size(), code_point);  // NOLINT(bugprone-inc-dec-in-conditions)
  if (code_point >= 0) at = next;
  return code_point;
}

}  // namespace

bool is_ascii(std::string_view text) {
  std::uint64_t bits = 0;
  for (; text.size() >= sizeof bits; text.remove_prefix(sizeof bits)) {
    std::memcpy(&bits, text.data(), sizeof bits);
    if ((bits & kTopBits) != 0) return false;
  }
  for (const char byte : text) bits |= static_cast<unsigned char>(byte);
  return (bits & kTopBits) == 0;
}

std::size_t find_invalid_utf8(std::string_view text) {
  if (is_ascii(text)) return std::string_view::npos;
  // Asked only for the length in UTF-16, ICU validates the text and writes nothing.
  UErrorCode status = U_ZERO_ERROR;
  if (text.size() <= INT32_MAX) {
    u_strFromUTF8(nullptr, 0, nullptr, text.data(), static_cast<std::int32_t>(text.size()),
                  &status);
    if (status != U_INVALID_CHAR_FOUND) return std::string_view::npos;
  }
  std::size_t at = 0;
  while (try_decode(text, at) >= 0) continue;
  return at < text.size() ? at : std::string_view::npos;
}

char32_t decode_utf8(std::string_view text, std::size_t& at) {
  const std::int32_t code_point = try_decode(text, at);
  if (code_point < 0) {
    throw std::invalid_argument(fmt::format("the text is not valid UTF-8 at byte {}", at + 1));
  }
  return static_cast<char32_t>(code_point);
}

std::u32string to_code_points(std::string_view text) {
  std::u32string code_points;
  code_points.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) code_points += decode_utf8(text, at);
  return code_points;
}

void append_utf8(std::string& text, char32_t code_point) {
  std::array<std::uint8_t, U8_MAX_LENGTH> bytes{};
  std::size_t length = 0;
  U8_APPEND_UNSAFE(bytes, length, code_point);
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

std::string from_code_points(std::u32string_view text) {
  std::string bytes;
  for (const char32_t code_point : text) append_utf8(bytes, code_point);
  return bytes;
}

}  // namespace baton::data
