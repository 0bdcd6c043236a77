#include "data/text/utf8.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <array>
#include <cstdint>
#include <stdexcept>

#include "data/base/eight_bytes.h"

namespace baton::data {
namespace {

/// What a validator expects next. Some lead bytes narrow the range of the byte after them, which
/// rules out overlong forms, surrogates and values past U+10FFFF.
enum State {
  kInvalid,
  kLead,
  kOneMore,
  kTwoMore,
  kThreeMore,
  kAfterE0,
  kAfterED,
  kAfterF0,
  kAfterF4
};

constexpr int kStateBits = 6;
constexpr std::uint64_t kStateMask = (1 << kStateBits) - 1;

/// For each byte, the successors of all states side by side. A state is held as its offset in that
/// row, so a step is one shift and no branch.
constexpr std::array<std::uint64_t, 256> kSuccessors = [] {
  std::array<std::uint64_t, 256> rows{};
  const auto allow = [&rows](State from, int first, int last, State to) {
    for (int byte = first; byte <= last; ++byte) {
      rows[byte] |= static_cast<std::uint64_t>(to * kStateBits) << from * kStateBits;
    }
  };
  allow(kLead, 0x00, 0x7F, kLead);
  allow(kLead, 0xC2, 0xDF, kOneMore);
  allow(kLead, 0xE0, 0xE0, kAfterE0);
  allow(kLead, 0xE1, 0xEC, kTwoMore);
  allow(kLead, 0xED, 0xED, kAfterED);
  allow(kLead, 0xEE, 0xEF, kTwoMore);
  allow(kLead, 0xF0, 0xF0, kAfterF0);
  allow(kLead, 0xF1, 0xF3, kThreeMore);
  allow(kLead, 0xF4, 0xF4, kAfterF4);
  allow(kOneMore, 0x80, 0xBF, kLead);
  allow(kTwoMore, 0x80, 0xBF, kOneMore);
  allow(kThreeMore, 0x80, 0xBF, kTwoMore);
  allow(kAfterE0, 0xA0, 0xBF, kOneMore);
  allow(kAfterED, 0x80, 0x9F, kOneMore);
  allow(kAfterF0, 0x90, 0xBF, kTwoMore);
  allow(kAfterF4, 0x80, 0x8F, kTwoMore);
  return rows;
}();

bool is_valid(std::string_view text) {
  constexpr std::uint64_t kStart = kLead * kStateBits;
  std::uint64_t state = kStart;
  for (const char byte : text.substr(count_leading_ascii(text))) {
    state = kSuccessors[static_cast<unsigned char>(byte)] >> (state & kStateMask);
  }
  return (state & kStateMask) == kStart;
}

/// As `decode_utf8`, but on invalid UTF-8 it stays where it is and returns -1.
std::int32_t try_decode(std::string_view text, std::size_t& at) {
  std::int32_t code_point = -1;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at),
                       static_cast<utf8proc_ssize_t>(text.size() - at), &code_point);
  if (length <= 0) return -1;
  at += static_cast<std::size_t>(length);
  return code_point;
}

}  // namespace

std::size_t count_leading_ascii(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); at += 8) {
    const std::size_t ascii = before_top_bit(first_eight(text.substr(at)));
    if (ascii < 8) return at + ascii;
  }
  return text.size();
}

std::size_t find_invalid_utf8(std::string_view text) {
  if (is_valid(text)) return std::string_view::npos;
  std::size_t at = 0;
  while (try_decode(text, at) >= 0) continue;
  return at;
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
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t length =
      utf8proc_encode_char(static_cast<std::int32_t>(code_point), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), static_cast<std::size_t>(length));
}

std::string from_code_points(std::u32string_view text) {
  std::string bytes;
  for (const char32_t code_point : text) append_utf8(bytes, code_point);
  return bytes;
}

}  // namespace baton::data
