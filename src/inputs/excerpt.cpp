#include "src/inputs/excerpt.h"

#include "data/base/random.h"
#include "data/corpus/pair_reader.h"

namespace baton::train {
namespace {

constexpr std::size_t kPairsToLearnFrom = 400'000;

void add_to_excerpt(const data::CorpusOptions& corpus, std::string_view purpose,
                    data::Random& random, Excerpt& excerpt) {
  data::require_rereadable(corpus, purpose);
  data::PairReader reader(corpus);
  bool usable = false;
  for (std::array<std::string, 2> pair; reader.next(pair[0], pair[1]);) {
    if (corpus.reversed) pair[0].swap(pair[1]);
    usable =
        usable || !(data::split_tokens(pair[0]).empty() || data::split_tokens(pair[1]).empty());
    const bool full = ++excerpt.corpus_pairs > kPairsToLearnFrom;
    const std::size_t place = full ? random.below(excerpt.corpus_pairs) : 0;
    for (const int side : {0, 1}) {
      if (!full) excerpt.lines[side].push_back(pair[side]);
      if (full && place < kPairsToLearnFrom) excerpt.lines[side][place] = pair[side];
    }
  }
  if (!usable) reader.fail_without_pairs();
}

}  // namespace

// It ignores --random_seed, so that models of different seeds can form an ensemble.
Excerpt draw_excerpt(std::span<const data::CorpusOptions> corpora, std::string_view purpose) {
  Excerpt excerpt;
  data::Random random(0, 0);
  for (const data::CorpusOptions& corpus : corpora)
    add_to_excerpt(corpus, purpose, random, excerpt);
  return excerpt;
}

}  // namespace baton::train
