#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "src/metrics/choices.h"

namespace baton::metrics {

/// sacreBLEU's tokenisers.
enum class Tokenizer : std::uint8_t { k13a, kIntl, kNone, kZh, kChar };
inline constexpr Choices<Tokenizer, 5> kTokenizers = {"--tokenize",
                                                      {"13a", "intl", "none", "zh", "char"}};

inline constexpr std::string_view kUnspacedAdvice =
    "The references have few spaces between their words, so BLEU stays near 0 even for a good "
    "translation. Use --tokenize zh for Chinese, or --tokenize char for other such text.";

/// Puts white space around the tokens of `text`. `split_words` then gives them.
std::u32string tokenize(std::u32string text, Tokenizer tokenizer);

struct TercomOptions {
  bool normalized = false;     ///< Split punctuation off words, and undo XML's escapes.
  bool no_punct = false;       ///< Remove punctuation.
  bool asian_support = false;  ///< Those two also split Han characters and remove CJK punctuation.
};

/// The same for TER. Tokens are separated by one space.
std::u32string tokenize_tercom(std::u32string text, const TercomOptions& options);

}  // namespace baton::metrics
