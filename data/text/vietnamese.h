#pragma once

#include <string>

namespace baton::data {

/// Vietnamese syllables that end in oa, oe or uy are written with the tone mark on either vowel:
/// hòa or hoà, khỏe or khoẻ, thủy or thuỷ. This moves it to the second. `text` is in NFC.
void fold_vietnamese_tones(std::string& text);
/// Moves it to the first.
void unfold_vietnamese_tones(std::string& text);

}  // namespace baton::data
