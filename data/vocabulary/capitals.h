#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "data/vocabulary/vocabulary.h"

namespace baton::data {

using Tokenize = std::function<std::string(std::string)>;

/// For a line that is all in capitals: the same words, each in the case that `vocabulary` knows
/// best. Nothing for any other line, or if the vocabulary reads the capitals about as well. Words
/// with digits, and the spaces, stay as they are. `tokenize` gives a word as the corpus has it.
std::optional<std::string> fold_capitals(std::string_view line, const Vocabulary& vocabulary,
                                         const std::string& language, const Tokenize& tokenize);

/// A translation in capitals, apart from `<unk>` and the entities of Moses.
std::string restore_capitals(std::string_view text, const std::string& language);

}  // namespace baton::data
