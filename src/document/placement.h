#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/document/spans.h"

// Taking spans out of a sentence before the model reads it, and putting them into its translation.

namespace baton::document {

/// A span, and what the model reads in its place.
struct Hidden {
  Span span;
  std::string stand_in;    ///< A number or name that the model is likely to copy, or nothing.
  std::size_t offset = 0;  ///< In the text that the model reads.
  int position = 0;        ///< How many source tokens come before it.
};

/// The sentence as the model reads it. Sets each `offset`.
std::string hide(std::string_view sentence, std::span<Hidden> spans);

/// Where `stand_in` is in a translation, or npos unless it is there exactly once and alone.
std::size_t find_stand_in(std::string_view translation, std::string_view stand_in);

/// For each span without a stand-in, how many target tokens come before it; the others get zero.
/// They keep their order, so tags still nest. `attention` is [target tokens, source tokens] or
/// longer. If it is empty, the tokens are taken to be in the same order.
std::vector<int> target_positions(std::span<const Hidden> spans, std::span<const float> attention,
                                  int source_tokens, int target_tokens);

/// The offset in `text` at which it has as many bytes besides spaces as `start` has.
std::size_t offset_after(std::string_view text, std::string_view start);

/// The translation with every span in it. One without a stand-in goes to the word boundary at its
/// entry of `offsets`, and is spaced as in `sentence`. Every stand-in must be found.
std::string restore(std::string_view translation, std::string_view sentence,
                    std::span<const Hidden> spans, std::span<const std::size_t> offsets);

}  // namespace baton::document
