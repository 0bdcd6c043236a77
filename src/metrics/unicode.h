#pragma once

#include <span>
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

/// The code points of a line of UTF-8. `lowercase` is as `str.lower`.
std::u32string prepare(std::string_view line, bool lowercase);

/// As `str.split`.
std::vector<std::u32string_view> split_words(std::u32string_view text);

/// Whether the first lines of a text run their words together, as Chinese, Japanese and Thai do.
bool lacks_spaces(std::span<const std::string> lines);

}  // namespace baton::metrics
