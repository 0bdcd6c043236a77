#pragma once

#include <cstdint>
#include <string>

#include "src/metrics/choices.h"

namespace baton::metrics {

/// sacreBLEU's tokenisers.
enum class Tokenizer : std::uint8_t { k13a, kIntl, kNone };
inline constexpr Choices<Tokenizer, 3> kTokenizers = {"--tokenize", {"13a", "intl", "none"}};

/// Puts white space around the tokens of `text`. `split_words` then gives them.
std::u32string tokenize(std::u32string text, Tokenizer tokenizer);

}  // namespace baton::metrics
