#include "data/text/vietnamese.h"

#include <unicode/uchar.h>

#include <cctype>
#include <cstdint>
#include <string_view>
#include <utility>

#include "data/text/text.h"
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

/// Looks for the first bytes of the four letters. Every line passes here, so it has no branch.
bool may_have_eth(std::string_view text) {
  std::uint8_t found = 0;
  for (std::size_t at = 1; at < text.size(); ++at) {
    const auto first = static_cast<std::uint8_t>(text[at - 1]);
    const auto second = static_cast<std::uint8_t>(text[at]);
    const auto lower = static_cast<std::uint8_t>(second | 0x20);
    const auto is = [](std::uint8_t byte, int value) -> std::uint8_t { return byte == value; };
    found |= (is(first, 0xC3) & is(lower, 0xB0)) | (is(first, 0xC6) & is(second, 0x89)) |
             is(first, 0xC9);
  }
  return found != 0;
}

}  // namespace

void fold_vietnamese_tones(std::string& text) {
  move_tones(text, Vowel::kRight);
}

void unfold_vietnamese_tones(std::string& text) {
  move_tones(text, Vowel::kLeft);
}

void fold_vietnamese_eth(std::string& text) {
  if (!may_have_eth(text)) return;
  constexpr std::pair<std::string_view, std::string_view> kLookalikes[] = {
      {"\u00D0", "\u0110"}, {"\u00F0", "\u0111"}, {"\u0189", "\u0110"}, {"\u0256", "\u0111"}};
  for (const auto& [wrong, right] : kLookalikes) {
    for (std::size_t at = 0; (at = text.find(wrong, at)) != std::string::npos; at += wrong.size()) {
      std::size_t before = at > 0 ? at - 1 : 0;
      while (before > 0 && is_continuation(text[before])) --before;
      if (at == 0 || !is_letter(decode_utf8(text, before))) text.replace(at, wrong.size(), right);
    }
  }
}

void unfold_vietnamese_eth(std::string& text) {
  replace_all(text, "\u0110", "\u00D0");
  replace_all(text, "\u0111", "\u00F0");
}

bool is_vietnamese(std::string_view language) {
  std::string code(language.substr(0, language.find_first_of("-_.")));
  for (char& c : code) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return code == "vi" || code == "vie" || code == "vn" || code == "vietnamese";
}

}  // namespace baton::data
