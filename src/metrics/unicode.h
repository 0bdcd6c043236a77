#pragma once

#include <string>
#include <string_view>
#include <vector>

// sacreBLEU's figures follow from how Python treats text, which is what this file reproduces.

namespace baton::metrics {

/// As `str.isspace`, which takes in no-break spaces and U+001C to U+001F.
bool is_space(char32_t c);
/// Unicode's categories N, P and S.
bool is_number(char32_t c);
bool is_punctuation(char32_t c);
bool is_symbol(char32_t c);
/// As `string.punctuation`: every visible ASCII character but letters and digits.
bool is_ascii_punctuation(char32_t c);

/// As `str.lower`, with its dotted capital I and its final sigma.
std::u32string to_lower(std::u32string_view text);

/// The code points of a line of UTF-8, in lower case if that is asked for.
std::u32string prepare(std::string_view line, bool lowercase);

/// As `str.split`.
std::vector<std::u32string_view> split_words(std::u32string_view text);

}  // namespace baton::metrics
