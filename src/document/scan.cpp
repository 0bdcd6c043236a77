#include "src/document/scan.h"

#include <unicode/uchar.h>

#include <array>
#include <cstddef>

#include "data/text/letters.h"
#include "src/document/characters.h"

namespace baton::document {
namespace {

/// The bytes that need a closer look. Latin, Greek, Cyrillic and Vietnamese letters start with
/// none of them but 0xE1.
constexpr std::array<bool, 256> kNotable = [] {
  std::array<bool, 256> notable{};
  for (const char c : std::string_view(".!?<{%@#:")) notable[c] = true;
  for (int lead = 0xD5; lead < 256; ++lead) notable[lead] = true;
  return notable;
}();

bool is_ascii_letter(char c) {
  return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool starts_span(char c, char next) {
  switch (c) {
    case '.':
      return is_ascii_letter(next);
    case ':':
      return next == '/';
    case '?':
    case '!':
      return false;
    default:
      return c == '{' || next != ' ';
  }
}

}  // namespace

Signs scan(std::string_view line) {
  Signs signs;
  std::size_t first_stop = line.size();
  const auto stop_at = [&](std::size_t at) { first_stop = at < first_stop ? at : first_stop; };
  for (std::size_t at = 0; at < line.size(); ++at) {
    const auto byte = static_cast<unsigned char>(line[at]);
    if (!kNotable[byte]) continue;
    const char next = at + 1 < line.size() ? line[at + 1] : ' ';
    if (byte < 0x80) {
      if ((byte == '.' && !is_digit(next)) || byte == '!' || byte == '?') stop_at(at);
      signs.spans = signs.spans || starts_span(line[at], next) ||
                    (byte == '.' && is_digit(next) && at > 0 && is_ascii_letter(line[at - 1]));
    } else if (byte != 0xE1 || static_cast<unsigned char>(next) < 0xB8) {
      const auto c = static_cast<UChar32>(character_at(line, at));
      const int kind = u_getIntPropertyValue(c, UCHAR_SENTENCE_BREAK);
      if (kind == U_SB_STERM || kind == U_SB_ATERM || kind == U_SB_SEP) stop_at(at);
      signs.spans = signs.spans || u_hasBinaryProperty(c, UCHAR_EXTENDED_PICTOGRAPHIC) != 0 ||
                    u_hasBinaryProperty(c, UCHAR_EMOJI_COMPONENT) != 0;
    }
  }
  // Closing punctuation alone is no sentence.
  signs.sentences = data::has_letter_or_digit(line.substr(first_stop));
  return signs;
}

}  // namespace baton::document
