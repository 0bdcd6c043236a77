#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace baton::data {

/// U+FEFF in UTF-8.
inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Whether `byte` is a later byte of a code point.
inline bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

/// Whether `text` is all ASCII, and so valid and in every normal form.
bool is_ascii(std::string_view text);

/// The offset of the first byte that does not start a valid UTF-8 sequence, or `npos`.
std::size_t find_invalid_utf8(std::string_view text);

/// Decodes the code point at offset `at`, and steps over it. Throws `std::invalid_argument` if
/// there is no valid one.
char32_t decode_utf8(std::string_view text, std::size_t& at);
std::u32string to_code_points(std::string_view text);

std::string from_code_points(std::u32string_view text);
void append_utf8(std::string& text, char32_t code_point);

}  // namespace baton::data
