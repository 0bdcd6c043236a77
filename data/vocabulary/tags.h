#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "data/vocabulary/vocabulary.h"

// A tag is a token such as "<bt>" in front of a source, which says what kind of pair it is.

namespace baton::data {

/// The one id that `tag` becomes, if the vocabulary has one for it.
std::optional<std::int32_t> find_tag(const Vocabulary& vocabulary, const std::string& tag);
/// The same where it must have one. Throws `std::invalid_argument`.
std::int32_t tag_id(const Vocabulary& vocabulary, const std::string& tag);

/// With a word or a piece at its end for each tag that it lacks. `options` are those that it has.
Vocabulary with_tags(Vocabulary vocabulary, std::span<const std::string> tags,
                     const VocabularyOptions& options);

}  // namespace baton::data
