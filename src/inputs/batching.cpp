#include "src/inputs/batching.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <stdexcept>

#include "data/batches/noise.h"
#include "data/subwords/piece_sampler.h"
#include "layers/model/length_classes.h"
#include "src/settings/machine.h"

namespace baton::train {
namespace {

using settings::Settings;

data::Sampling sampling_of(const Settings& settings, Side side, const data::Vocabulary& vocabulary,
                           const data::Sentences& sentences) {
  const bool source = side == Side::kSource;
  const bool unigram = settings.sentencepiece_alpha > 0;
  if ((!unigram && settings.bpe_dropout == 0) ||
      settings.sampled_side == (source ? "tgt" : "src")) {
    return {.longest = sentences.longest()};
  }
  const auto& model = vocabulary.pieces();
  if (!model || model->kind() != (unigram ? data::PieceKind::kUnigram : data::PieceKind::kBpe)) {
    throw std::invalid_argument(
        fmt::format("{} needs a SentencePiece model of type {}, which {} does not have",
                    unigram ? "--sentencepiece_alpha" : "--bpe_dropout",
                    unigram ? "unigram" : "bpe", source ? settings.src : settings.tgt));
  }
  const int limit = source ? settings.src_max_len : settings.tgt_max_len;
  const int ample = 2 * sentences.longest();
  return {unigram ? data::make_unigram_sampler(model, settings.sentencepiece_alpha, sentences)
                  : data::make_bpe_sampler(*model, settings.bpe_dropout),
          limit > 0 ? std::min(limit, ample) : ample};
}

void add_noise(const Settings& settings, const store::Vocabularies& vocabularies,
               const data::ParallelCorpus& corpus, data::BatchOptions& options) {
  const data::NoiseRates rates{settings.case_noise, settings.diacritic_noise, settings.copy_noise};
  if (!rates.any()) return;
  for (const data::Vocabulary* vocabulary : {&vocabularies.source, &vocabularies.target}) {
    if (vocabulary->pieces() && vocabulary->pieces()->cuts_words_alone()) continue;
    throw std::invalid_argument(fmt::format(
        "--{}_noise writes new words, so it needs {}",
        rates.cases > 0        ? "case"
        : rates.diacritics > 0 ? "diacritic"
                               : "copy",
        vocabulary->pieces() ? "a SentencePiece model that cuts each word alone, as Baton's own do"
                             : "subwords: a vocabulary of words would read them as <unk>"));
  }
  options.noise = std::make_shared<const data::Noise>(
      vocabularies.source.pieces(), vocabularies.target.pieces(), rates, settings.src,
      corpus.source.sentences, options.threads);

  // Even a corpus of short phrases needs room for a code, which may take a piece for each letter.
  constexpr int kRoomToCopy = 24;
  const auto longest = [](const data::Sentences& sentences, int limit) {
    const int ample = 2 * sentences.longest() + kRoomToCopy;
    return limit > 0 ? std::min(limit, ample) : ample;
  };
  options.source.longest = longest(corpus.source.sentences, settings.src_max_len);
  if (rates.copies > 0) {
    options.target.longest = longest(corpus.target.sentences, settings.tgt_max_len);
  }
}

}  // namespace

Batching::Batching(const Settings& settings, const store::Vocabularies& vocabularies,
                   const TrainingCorpus& corpus)
    : options{.batch_size = settings.batch_size,
              .num_buckets = settings.num_buckets,
              .src_max_len = settings.src_max_len,
              .seed = static_cast<std::uint64_t>(settings.random_seed.value_or(0)),
              .threads = settings::text_threads(settings),
              .parts = corpus.parts} {
  auto target = std::async(text_launch(settings), [&] {
    return sampling_of(settings, Side::kTarget, vocabularies.target, corpus.target.sentences);
  });
  options.source =
      sampling_of(settings, Side::kSource, vocabularies.source, corpus.source.sentences);
  options.target = target.get();
  add_noise(settings, vocabularies, corpus, options);

  const int positions = settings.batch_tokens;
  const int most =
      positions > 0 ? sentences_within(positions, padded_length(1)) : settings.batch_size;
  limits = {static_cast<int>(std::min<std::size_t>(most, corpus.size())), options.source.longest,
            options.target.longest, positions};
  if (positions == 0) return;
  for (const BatchLimits& fullest : fullest_batches(limits)) {
    options.classes.push_back(
        {std::max(fullest.source_words, fullest.target_words + 1), fullest.sentences});
  }
}

std::launch text_launch(const Settings& settings) {
  return settings::text_threads(settings) > 1 ? std::launch::async : std::launch::deferred;
}

}  // namespace baton::train
