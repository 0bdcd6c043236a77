#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace baton::data {

/// Puts `text` in Unicode normal form C, and returns whether that changed it. It is quick on text
/// that is in that form already. Bytes that are not UTF-8 stay as they are.
bool normalize_nfc(std::string& text);

/// Removes the first token, and the separators before it, from `rest`. Empty if none is left.
///
/// Tokens are separated by runs of ASCII white space. A no-break space belongs to its token.
std::string_view take_token(std::string_view& rest);

/// The same for the parts of a token, between Unicode's other spaces, its line separators, and
/// byte-order marks. `rest` is valid UTF-8.
std::string_view take_part(std::string_view& rest);

/// Whether `text` has no token.
bool is_blank(std::string_view text);

/// Whether `text` looks like a number, such as a count, a row's number or a score.
bool is_number(std::string_view text);

/// Views of all the tokens of `text`.
std::vector<std::string_view> split_tokens(std::string_view text);

/// Replaces each `from`, which is not empty, from left to right.
void replace_all(std::string& text, std::string_view from, std::string_view to);

/// `token` in quotes for a message: shortened if it is long, and with control characters escaped.
std::string quote(std::string_view token);

/// SentencePiece's sign for the space before a word.
inline constexpr std::string_view kWordStart = "\u2581";

/// How the text was cut into pieces before it was given to Baton.
enum class Subwords : std::uint8_t { kNone, kBpe, kSpm };

/// Reads a value of --subword_option: "", "bpe" or "spm". Throws `std::invalid_argument`.
Subwords parse_subwords(std::string_view name);

/// Joins the pieces of `text` into words, with one space between words. A last piece that still
/// ends in `@@` is kept, without that marker.
std::string join_subwords(std::string_view text, Subwords subwords);

}  // namespace baton::data
