#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "src/document/spans.h"

// Vietnamese names. Their syllables are ordinary words too, which a model is apt to translate.

namespace baton::document {

/// The people and places of a sentence that lie outside `taken`, in order. Each has its English
/// spelling as its text.
std::vector<Span> find_names(std::string_view sentence, std::span<const Span> taken);

/// Whether a translation has the name, with or without its diacritics and spaces.
bool has_name(std::string_view translation, std::string_view name);

}  // namespace baton::document
