#include "src/document/characters.h"

#include <unicode/uchar.h>

#include "data/text/utf8.h"

namespace baton::document {

char32_t character_at(std::string_view text, std::size_t at) {
  return at < text.size() ? data::decode_utf8(text, at) : U' ';
}

char32_t character_before(std::string_view text, std::size_t at) {
  return at > 0 ? character_at(text, previous_offset(text, at)) : U' ';
}

std::size_t next_offset(std::string_view text, std::size_t at) {
  do ++at;
  while (at < text.size() && data::is_continuation(text[at]));
  return at;
}

std::size_t previous_offset(std::string_view text, std::size_t at) {
  do --at;
  while (at > 0 && data::is_continuation(text[at]));
  return at;
}

bool is_space(char32_t c) {
  return u_isUWhiteSpace(static_cast<UChar32>(c)) != 0;
}

bool is_alphanumeric(char32_t c) {
  return u_isalnum(static_cast<UChar32>(c)) != 0;
}

bool is_in_word(char32_t c) {
  const auto point = static_cast<UChar32>(c);
  if ((U_GET_GC_MASK(point) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_ND_MASK)) == 0) return false;
  const int breaking = u_getIntPropertyValue(point, UCHAR_LINE_BREAK);
  return breaking != U_LB_IDEOGRAPHIC && breaking != U_LB_COMPLEX_CONTEXT &&
         breaking != U_LB_CONDITIONAL_JAPANESE_STARTER;
}

bool is_inside_word(std::string_view text, std::size_t at) {
  return is_in_word(character_before(text, at)) && is_in_word(character_at(text, at));
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(character_at(text, 0))) text.remove_prefix(next_offset(text, 0));
  while (!text.empty() && is_space(character_before(text, text.size()))) {
    text = text.substr(0, previous_offset(text, text.size()));
  }
  return text;
}

}  // namespace baton::document
