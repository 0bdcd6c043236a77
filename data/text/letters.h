#pragma once

#include <string>
#include <string_view>

// Case and diacritics. `language` is a code such as "tr", whose rules for case apply.

namespace baton::data {

std::string to_upper(std::string_view text, const std::string& language);
std::string to_lower(std::string_view text, const std::string& language);
/// With its first letter as a capital, and the others as they are.
std::string capitalized(std::string_view word, const std::string& language);

bool has_capital(std::string_view text);
bool has_small_letter(std::string_view text);
bool has_digit(std::string_view text);
bool has_letter(std::string_view text);
bool has_letter_or_digit(std::string_view text);

/// `word` from its first letter or digit to its last, so without the punctuation around it.
std::string_view without_punctuation(std::string_view word);

/// As typed on a keyboard without them: "Đừng" becomes "Dung". Only Latin letters change.
std::string without_diacritics(std::string_view text);

}  // namespace baton::data
