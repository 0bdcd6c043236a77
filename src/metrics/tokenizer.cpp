#include "src/metrics/tokenizer.h"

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

Text tokenize_13a(Text text) {
  constexpr std::array<std::pair<View, View>, 7> kReplacements = {{{U"<skipped>", U""},
                                                                   {U"-\n", U""},
                                                                   {U"\n", U" "},
                                                                   {U"&quot;", U"\""},
                                                                   {U"&amp;", U"&"},
                                                                   {U"&lt;", U"<"},
                                                                   {U"&gt;", U">"}}};
  for (const auto& [from, to] : kReplacements) text = replace_all(text, from, to);
  text = space_each(U' ' + text + U' ', always_stands_alone);
  text = space_in_pairs(text, is_not_digit, is_stop_or_comma, Spaced::kSecond);
  text = space_in_pairs(text, is_stop_or_comma, is_not_digit, Spaced::kFirst);
  return space_in_pairs(text, is_digit, is_hyphen, Spaced::kSecond);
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
  return text;
}

}  // namespace baton::metrics
