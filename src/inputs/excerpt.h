#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/corpus/corpus.h"

namespace baton::train {

/// The pairs that subwords and diacritics are learnt from: at most 400,000, out of all the corpora.
struct Excerpt {
  std::array<std::vector<std::string>, 2> lines;  ///< Sources, and targets.
  std::uint32_t corpus_pairs = 0;
};

/// `purpose` is for the message that refuses a pipe.
Excerpt draw_excerpt(std::span<const data::CorpusOptions> corpora, std::string_view purpose);

}  // namespace baton::train
