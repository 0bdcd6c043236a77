#pragma once

#include <cstddef>

#include "include/baton/translator.h"
#include "src/decode/answers.h"
#include "src/settings/settings.h"

// From flags to typed options, and from those to a search.

namespace baton::decode {

/// Reads the file that --glossary names.
TranslateOptions options_of(const settings::Settings& settings, const SearchOptions& search,
                            const Layout& layout);

/// `base` gives what a call cannot choose, such as the batch size.
SearchOptions search_of(const TranslateOptions& options, SearchOptions base);

/// What counts of the options when translations are given.
TranslateOptions for_scoring(const TranslateOptions& options);

/// Throws std::invalid_argument, which names the field, for options that this model cannot follow.
void check_options(const TranslateOptions& options, const ModelInfo& model, std::size_t lines);

/// Whether lines with these two can be in one batch. Prefixes and terms go with each line.
bool share_a_batch(const TranslateOptions& a, const TranslateOptions& b);

}  // namespace baton::decode
