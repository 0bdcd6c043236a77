#pragma once

#include <cstddef>
#include <string_view>

// Questions about the characters of valid UTF-8, by their offsets in bytes.

namespace baton::document {

/// The character that starts at `at`, or a space at the end of the text.
char32_t character_at(std::string_view text, std::size_t at);
/// The character that ends at `at`, or a space at the start of the text.
char32_t character_before(std::string_view text, std::size_t at);
std::size_t next_offset(std::string_view text, std::size_t at);
std::size_t previous_offset(std::string_view text, std::size_t at);

bool is_space(char32_t c);
bool is_alphanumeric(char32_t c);
/// A letter, digit or combining mark of a script that puts spaces between its words.
bool is_in_word(char32_t c);
/// Whether `at` lies between two of those.
bool is_inside_word(std::string_view text, std::size_t at);

/// The text without the white space at its ends.
std::string_view trimmed(std::string_view text);

}  // namespace baton::document
