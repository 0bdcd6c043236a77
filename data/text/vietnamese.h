#pragma once

#include <string>
#include <string_view>

namespace baton::data {

/// Vietnamese syllables that end in oa, oe or uy are written with the tone mark on either vowel:
/// hòa or hoà, khỏe or khoẻ, thủy or thuỷ. This moves it to the second. `text` is in NFC.
void fold_vietnamese_tones(std::string& text);
/// Moves it to the first.
void unfold_vietnamese_tones(std::string& text);

/// Icelandic Ð and African Ɖ look like Đ, and are often typed for it. This turns them and their
/// small letters into Đ and đ where they start a word, as ð never does in Icelandic.
void fold_vietnamese_eth(std::string& text);
/// Writes Đ and đ as Ð and ð.
void unfold_vietnamese_eth(std::string& text);

/// Whether `language` is a code for Vietnamese, such as "vi", "vie" or "vi-VN".
bool is_vietnamese(std::string_view language);

}  // namespace baton::data
