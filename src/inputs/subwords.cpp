#include "src/inputs/subwords.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <future>

#include "data/base/random.h"
#include "data/subwords/piece_learning.h"
#include "data/text/letters.h"
#include "src/base/console.h"
#include "src/inputs/batching.h"
#include "src/store/model_folder.h"

namespace baton::train {
namespace {

/// A share of the lines loses its diacritics as in training, so that such words get pieces too.
data::WordCounts count_words(std::vector<std::string> lines, const data::VocabularyOptions& options,
                             double stripped_share) {
  data::WordCounts counts;
  data::Random random(0, 0);
  for (std::string& line : lines) {
    data::prepare_line(line, options, true);
    if (random.chance(stripped_share)) line = data::without_diacritics(line);
    counts.add(line);
  }
  return counts;
}

/// About a piece for every 16 pairs, so that each is seen often.
int default_size(std::uint32_t pairs) {
  return 1000 * static_cast<int>(std::clamp(std::bit_floor(pairs / 16'000), 1U, 32U));
}

}  // namespace

LearntPieces learn_subwords(const settings::Settings& settings, Excerpt excerpt) {
  const report::Stopwatch stopwatch;
  const data::VocabularyOptions spelling = settings::vocabulary_options(settings);
  auto counting = std::async(text_launch(settings), count_words, std::move(excerpt.lines[1]),
                             store::options_for(Side::kTarget, spelling), 0.0);
  data::WordCounts words =
      count_words(std::move(excerpt.lines[0]), store::options_for(Side::kSource, spelling),
                  settings.diacritic_noise);
  const data::WordCounts target_words = counting.get();
  if (settings.sentencepiece_joint) words.add(target_words);

  const int asked = settings.sentencepiece_vocab_size;
  const data::PieceOptions options{
      .size = asked > 0 ? asked : default_size(excerpt.corpus_pairs),
      .kind = settings::choice<data::PieceKind>("sentencepiece_type", settings.sentencepiece_type),
      .tokenized = settings.moses_corpus,
      .may_grow = asked == 0,
      .single_digits = settings.copy_noise > 0,
      .cores = settings.threads};
  const auto source = data::learn_pieces(words, options);
  const auto target =
      settings.sentencepiece_joint ? source : data::learn_pieces(target_words, options);

  const auto size = std::ssize(source->pieces());
  report::say(fmt::format("Learnt {} SentencePiece {} pieces {} in {}", size,
                          settings.sentencepiece_type,
                          source == target ? "for both languages"
                                           : fmt::format("for {} and {} for {}", settings.src,
                                                         target->pieces().size(), settings.tgt),
                          report::duration(stopwatch.seconds())));
  if (asked > 0 && size != asked) {
    report::notice(fmt::format("--sentencepiece_vocab_size={} {}", asked,
                               size > asked ? "leaves too little room for the 256 bytes that spell "
                                              "unseen letters, so they come on top"
                                            : "is more than the corpus has pieces for"));
  }
  return {source, target};
}

}  // namespace baton::train
