#include "src/metrics/unicode.h"

#include <unicode/brkiter.h>
#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <stdexcept>

#include "data/text/utf8.h"

namespace baton::metrics {
namespace {

bool has_category(char32_t c, std::uint32_t mask) {
  return (U_GET_GC_MASK(static_cast<UChar32>(c)) & mask) != 0;
}

}  // namespace

bool is_space(char32_t c) {
  return u_isspace(static_cast<UChar32>(c)) != 0;
}

bool is_number(char32_t c) {
  return has_category(c, U_GC_N_MASK);
}

bool is_punctuation(char32_t c) {
  return has_category(c, U_GC_P_MASK);
}

bool is_symbol(char32_t c) {
  return has_category(c, U_GC_S_MASK);
}

bool is_ascii_punctuation(char32_t c) {
  return c < 0x80 && (is_punctuation(c) || is_symbol(c));
}

std::u32string prepare(std::string_view line, bool lowercase) {
  if (!lowercase) return data::to_code_points(line);
  std::string lower;
  icu::UnicodeString::fromUTF8(line).toLower(icu::Locale::getRoot()).toUTF8String(lower);
  return data::to_code_points(lower);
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

// ICU finds the words of such scripts with dictionaries. In other text it finds about as many as
// the spaces separate.
bool lacks_spaces(std::span<const std::string> lines) {
  constexpr std::size_t kSampleBytes = 20'000;
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<icu::BreakIterator> breaks(
      icu::BreakIterator::createWordInstance(icu::Locale::getRoot(), status));
  if (U_FAILURE(status) != 0) throw std::runtime_error(u_errorName(status));
  std::size_t bytes = 0;
  std::size_t words = 0;
  std::size_t spaced_words = 0;
  for (const std::string& line : lines) {
    spaced_words += split_words(data::to_code_points(line)).size();
    const icu::UnicodeString text = icu::UnicodeString::fromUTF8(line);
    breaks->setText(text);
    while (breaks->next() != icu::BreakIterator::DONE) {
      words += breaks->getRuleStatus() >= UBRK_WORD_LETTER ? 1 : 0;
    }
    bytes += line.size();
    if (bytes > kSampleBytes) break;
  }
  return words > 0 && words >= 2 * spaced_words;
}

}  // namespace baton::metrics
