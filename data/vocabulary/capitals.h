#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/vocabulary/vocabulary.h"

namespace baton::data {

/// For a line that is all in capitals: the same words, each in the case that `vocabulary` knows
/// best. Nothing for any other line, or if the vocabulary reads the capitals about as well. The
/// line is tokenised as the corpus was, and words with digits stay as they are.
std::optional<std::string> fold_capitals(std::string_view line, const Vocabulary& vocabulary,
                                         const std::string& language);

/// A translation in capitals, apart from `<unk>` and the entities of Moses.
std::string restore_capitals(std::string_view text, const std::string& language);

}  // namespace baton::data
