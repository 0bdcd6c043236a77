#include "src/metrics/tokenizer.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "src/metrics/unicode.h"

namespace baton::metrics {
namespace {

using Text = std::u32string;
using View = std::u32string_view;
using Test = bool (*)(char32_t);

bool is_digit(char32_t c) {
  return c >= U'0' && c <= U'9';
}
bool is_not_digit(char32_t c) {
  return !is_digit(c);
}
bool is_not_number(char32_t c) {
  return !is_number(c);
}
bool is_stop_or_comma(char32_t c) {
  return c == U'.' || c == U',';
}
bool is_hyphen(char32_t c) {
  return c == U'-';
}
bool always_stands_alone(char32_t c) {
  return is_ascii_punctuation(c) && c != U'\'' && !is_hyphen(c) && !is_stop_or_comma(c);
}

bool is_among(char32_t c, std::initializer_list<std::pair<char32_t, char32_t>> ranges) {
  return std::ranges::any_of(ranges,
                             [c](auto range) { return c >= range.first && c <= range.second; });
}

/// What sacreBLEU's zh tokeniser splits off. It means to take the Han characters past U+FFFF, but
/// its escapes have four digits, and so take the punctuation and symbols from U+2001 instead.
bool is_chinese(char32_t c) {
  return is_among(c, {{0x2001, 0x2A6D},
                      {0x2E80, 0x2FDF},
                      {0x2FF0, 0x303F},
                      {0x3100, 0x312F},
                      {0x31A0, 0x31EF},
                      {0x3200, 0x4DB5},
                      {0x4E00, 0x9FBB},
                      {0xF900, 0xFA2D},
                      {0xFA30, 0xFA6A},
                      {0xFA70, 0xFAD9},
                      {0xFE10, 0xFE1F},
                      {0xFE30, 0xFE4F},
                      {0xFF00, 0xFFEF}});
}

bool is_tercom_han(char32_t c) {
  return is_among(c, {{0x2E80, 0x2EFF},
                      {0x31C0, 0x31EF},
                      {0x3200, 0x4DBF},
                      {0x4E00, 0x9FFF},
                      {0xF900, 0xFAFF},
                      {0xFE30, 0xFE4F}});
}

bool is_tercom_asian_punctuation(char32_t c) {
  return is_among(c, {{0x3008, 0x3011}, {0x3014, 0x301F}, {0xFF61, 0xFF65}}) ||
         View(U"、。・．，？：；！＂（）").find(c) != View::npos;
}

bool is_tercom_punctuation(char32_t c) {
  return View(U".,?:;!\"()").find(c) != View::npos;
}

Text replace_all(View text, View from, View to) {
  Text out;
  for (std::size_t at = text.find(from); at != View::npos; at = text.find(from)) {
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return out.append(text);
}

void append_spaced(Text& out, char32_t c, bool spaced) {
  if (spaced) out += U' ';
  out += c;
  if (spaced) out += U' ';
}

Text space_each(View text, Test test) {
  Text out;
  for (const char32_t c : text) append_spaced(out, c, test(c));
  return out;
}

enum class Spaced : std::uint8_t { kFirst, kSecond };

/// Puts spaces around one character of each pair that passes the tests. As with a regular
/// expression, pairs are found from the left and do not overlap, and scores depend on that.
Text space_in_pairs(View text, Test first, Test second, Spaced which) {
  Text out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool pair = at + 1 < text.size() && first(text[at]) && second(text[at + 1]);
    append_spaced(out, text[at], pair && which == Spaced::kFirst);
    if (pair) append_spaced(out, text[++at], which == Spaced::kSecond);
  }
  return out;
}

Text unescape(Text text) {
  constexpr std::array<std::pair<View, View>, 5> kReplacements = {
      {{U"\n", U" "}, {U"&quot;", U"\""}, {U"&amp;", U"&"}, {U"&lt;", U"<"}, {U"&gt;", U">"}}};
  for (const auto& [from, to] : kReplacements) text = replace_all(text, from, to);
  return text;
}

/// Splits off stops and commas that are not inside a number, and hyphens that follow one.
Text space_around_numbers(Text text) {
  text = space_in_pairs(text, is_not_digit, is_stop_or_comma, Spaced::kSecond);
  text = space_in_pairs(text, is_stop_or_comma, is_not_digit, Spaced::kFirst);
  return space_in_pairs(text, is_digit, is_hyphen, Spaced::kSecond);
}

Text tokenize_13a(Text text) {
  text = unescape(replace_all(replace_all(text, U"<skipped>", U""), U"-\n", U""));
  return space_around_numbers(space_each(U' ' + text + U' ', always_stands_alone));
}

Text tokenize_zh(Text text) {
  text.erase(text.begin(), std::ranges::find_if_not(text, is_space));
  return space_around_numbers(space_each(space_each(text, is_chinese), always_stands_alone));
}

Text tokenize_intl(Text text) {
  text = space_in_pairs(text, is_not_number, is_punctuation, Spaced::kSecond);
  text = space_in_pairs(text, is_punctuation, is_not_number, Spaced::kFirst);
  return space_each(text, is_symbol);
}

}  // namespace

std::u32string tokenize(std::u32string text, Tokenizer tokenizer) {
  // A trailing space would split "2013." under intl.
  while (!text.empty() && is_space(text.back())) text.pop_back();
  if (tokenizer == Tokenizer::k13a) return tokenize_13a(std::move(text));
  if (tokenizer == Tokenizer::kIntl) return tokenize_intl(std::move(text));
  if (tokenizer == Tokenizer::kZh) return tokenize_zh(std::move(text));
  if (tokenizer == Tokenizer::kChar) return space_each(text, [](char32_t) { return true; });
  return text;
}

std::u32string tokenize_tercom(std::u32string text, const TercomOptions& options) {
  text = tokenize(std::move(text), Tokenizer::kNone);
  if (options.normalized) {
    text = space_each(U' ' + unescape(replace_all(text, U"\n-", U"")) + U' ', always_stands_alone);
    text = space_around_numbers(replace_all(text, U"'s ", U" 's "));
    if (options.asian_support) {
      text = space_each(space_each(text, is_tercom_han), is_tercom_asian_punctuation);
    }
  }
  if (options.no_punct) {
    std::erase_if(text, is_tercom_punctuation);
    if (options.asian_support) std::erase_if(text, is_tercom_asian_punctuation);
  }
  Text joined;
  for (const View word : split_words(text)) joined.append(joined.empty() ? U"" : U" ").append(word);
  return joined;
}

}  // namespace baton::metrics
