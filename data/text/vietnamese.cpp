#include "data/text/vietnamese.h"

#include <unicode/uchar.h>

#include <cstdint>
#include <string_view>

#include "data/text/utf8.h"

namespace baton::data {
namespace {

// Each vowel without a tone mark, and then with each of the five.
constexpr std::u32string_view kFirst = U"oòóỏõọOÒÓỎÕỌuùúủũụUÙÚỦŨỤ";
constexpr std::u32string_view kAfterO = U"aàáảãạAÀÁẢÃẠeèéẻẽẹEÈÉẺẼẸ";
constexpr std::u32string_view kAfterU = U"yỳýỷỹỵYỲÝỶỸỴ";
constexpr std::size_t kForms = 6;
constexpr std::size_t kNone = std::u32string_view::npos;

bool is_letter(char32_t c) {
  return u_isalpha(static_cast<UChar32>(c)) != 0;
}

enum class Vowel : std::uint8_t { kLeft, kRight };

void move_tones(std::string& text, Vowel to) {
  const bool to_first = to == Vowel::kLeft;
  std::u32string letters = to_code_points(text);
  bool changed = false;
  for (std::size_t at = 0; at + 1 < letters.size(); ++at) {
    const bool mark_is_on_the_other =
        (letters[at] < 0x80) == to_first && (letters[at + 1] < 0x80) != to_first;
    if (!mark_is_on_the_other) continue;
    const std::size_t first = kFirst.find(letters[at]);
    if (first == kNone) continue;
    const std::u32string_view seconds = first < 2 * kForms ? kAfterO : kAfterU;
    const std::size_t second = seconds.find(letters[at + 1]);
    if (second == kNone || (at + 2 < letters.size() && is_letter(letters[at + 2]))) continue;
    letters[at] = kFirst[first - first % kForms + second % kForms];
    letters[at + 1] = seconds[second - second % kForms + first % kForms];
    changed = true;
  }
  if (changed) text = from_code_points(letters);
}

}  // namespace

void fold_vietnamese_tones(std::string& text) {
  move_tones(text, Vowel::kRight);
}

void unfold_vietnamese_tones(std::string& text) {
  move_tones(text, Vowel::kLeft);
}

}  // namespace baton::data
