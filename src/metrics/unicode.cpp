#include "src/metrics/unicode.h"

#include <utf8proc.h>

#include <algorithm>

#include "data/text/utf8.h"

namespace baton::metrics {
namespace {

bool within(char32_t c, char32_t first, char32_t last) {
  return c >= first && c <= last;
}

/// utf8proc numbers the categories of one class consecutively.
bool has_category(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(c));
  return category >= first && category <= last;
}

bool has_category(char32_t c, utf8proc_category_t category) {
  return has_category(c, category, category);
}

/// Unicode's Case_Ignorable, which utf8proc does not hold.
bool is_case_ignorable(char32_t c) {
  constexpr std::u32string_view kInsideWords =
      U"'.:\u00B7\u0387\u055F\u05F4\u2018\u2019\u2024\u2027\uFE13\uFE52\uFE55\uFF07\uFF0E\uFF1A";
  return has_category(c, UTF8PROC_CATEGORY_MN) || has_category(c, UTF8PROC_CATEGORY_ME) ||
         has_category(c, UTF8PROC_CATEGORY_CF) || has_category(c, UTF8PROC_CATEGORY_LM) ||
         has_category(c, UTF8PROC_CATEGORY_SK) || kInsideWords.find(c) != kInsideWords.npos;
}

/// Unicode's Cased, for characters that are not case-ignorable: letters with a case, ordinal
/// indicators, Roman numerals, and letters in circles and squares.
bool is_cased(char32_t c) {
  return has_category(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LT) || c == 0xAA || c == 0xBA ||
         within(c, 0x2160, 0x217F) || within(c, 0x24B6, 0x24E9) || within(c, 0x1F130, 0x1F149) ||
         within(c, 0x1F150, 0x1F169) || within(c, 0x1F170, 0x1F189);
}

template <typename Iterator>
bool leads_to_cased(Iterator first, Iterator last) {
  first = std::find_if_not(first, last, is_case_ignorable);
  return first != last && is_cased(*first);
}

bool ends_word(std::u32string_view text, std::size_t at) {
  const std::u32string_view before = text.substr(0, at);
  const std::u32string_view after = text.substr(at + 1);
  return leads_to_cased(before.rbegin(), before.rend()) &&
         !leads_to_cased(after.begin(), after.end());
}

}  // namespace

bool is_space(char32_t c) {
  if (c < 0x80) return within(c, U'\t', U'\r') || within(c, 0x1C, U' ');
  return c == 0x85 || has_category(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_number(char32_t c) {
  return has_category(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_punctuation(char32_t c) {
  return has_category(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool is_symbol(char32_t c) {
  return has_category(c, UTF8PROC_CATEGORY_SM, UTF8PROC_CATEGORY_SO);
}

bool is_ascii_punctuation(char32_t c) {
  return c < 0x80 && (is_punctuation(c) || is_symbol(c));
}

std::u32string to_lower(std::u32string_view text) {
  constexpr char32_t kDottedCapitalI = 0x130;
  constexpr char32_t kCapitalSigma = 0x3A3;
  constexpr char32_t kFinalSigma = 0x3C2;
  std::u32string lower;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == kDottedCapitalI) {
      lower += U"i\u0307";
    } else if (text[at] == kCapitalSigma && ends_word(text, at)) {
      lower += kFinalSigma;
    } else {
      lower += static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(text[at])));
    }
  }
  return lower;
}

std::u32string prepare(std::string_view line, bool lowercase) {
  std::u32string text = data::to_code_points(line);
  if (lowercase) text = to_lower(text);
  return text;
}

std::vector<std::u32string_view> split_words(std::u32string_view text) {
  std::vector<std::u32string_view> words;
  auto begin = std::find_if_not(text.begin(), text.end(), is_space);
  while (begin != text.end()) {
    const auto end = std::find_if(begin, text.end(), is_space);
    words.emplace_back(begin, end);
    begin = std::find_if_not(end, text.end(), is_space);
  }
  return words;
}

}  // namespace baton::metrics
