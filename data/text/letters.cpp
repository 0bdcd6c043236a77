#include "data/text/letters.h"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include "data/text/utf8.h"

namespace baton::data {
namespace {

icu::UnicodeString to_icu(std::string_view text) {
  return icu::UnicodeString::fromUTF8(text);
}

std::string from_icu(const icu::UnicodeString& text) {
  std::string bytes;
  return text.toUTF8String(bytes);
}

bool has(std::string_view text, UBool (*is_wanted)(UChar32)) {
  for (std::size_t at = 0; at < text.size();) {
    if (is_wanted(static_cast<UChar32>(decode_utf8(text, at))) != 0) return true;
  }
  return false;
}

char32_t base_letter(char32_t letter) {
  // Unicode does not decompose letters with a stroke.
  constexpr std::u32string_view kStroked = U"đĐłŁøØ";
  constexpr std::u32string_view kPlain = U"dDlLoO";
  if (const std::size_t at = kStroked.find(letter); at != std::u32string_view::npos) {
    return kPlain[at];
  }
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* const nfd = icu::Normalizer2::getNFDInstance(status);
  icu::UnicodeString parts;
  if (nfd == nullptr || nfd->getDecomposition(static_cast<UChar32>(letter), parts) == 0)
    return letter;
  return parts[0] < 0x80 && u_isalpha(parts[0]) != 0 ? static_cast<char32_t>(parts[0]) : letter;
}

}  // namespace

std::string to_upper(std::string_view text, const std::string& language) {
  return from_icu(to_icu(text).toUpper(icu::Locale(language.c_str())));
}

std::string to_lower(std::string_view text, const std::string& language) {
  return from_icu(to_icu(text).toLower(icu::Locale(language.c_str())));
}

std::string capitalized(std::string_view word, const std::string& language) {
  const std::string_view letters = without_punctuation(word);
  if (letters.empty()) return std::string(word);
  const std::size_t begin = letters.data() - word.data();
  std::size_t end = begin;
  decode_utf8(word, end);
  return std::string(word).replace(begin, end - begin,
                                   to_upper(word.substr(begin, end - begin), language));
}

bool has_capital(std::string_view text) {
  return has(text, u_isupper);
}

bool has_small_letter(std::string_view text) {
  return has(text, u_islower);
}

bool has_digit(std::string_view text) {
  return has(text, u_isdigit);
}

bool has_letter(std::string_view text) {
  return has(text, u_isalpha);
}

bool has_letter_or_digit(std::string_view text) {
  return has(text, u_isalnum);
}

std::string_view without_punctuation(std::string_view word) {
  std::size_t begin = 0;
  std::size_t end = 0;
  for (std::size_t next = 0; next < word.size();) {
    const std::size_t at = next;
    if (u_isalnum(static_cast<UChar32>(decode_utf8(word, next))) == 0) continue;
    if (end == 0) begin = at;
    end = next;
  }
  return word.substr(begin, end - begin);
}

std::string without_diacritics(std::string_view text) {
  std::u32string letters = to_code_points(text);
  for (char32_t& letter : letters) letter = base_letter(letter);
  return from_code_points(letters);
}

}  // namespace baton::data
