#include "src/inputs/corpora.h"

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "data/base/fingerprint.h"
#include "src/base/console.h"
#include "src/settings/corpora.h"

namespace baton::train {
namespace {

void weigh(std::span<data::MixturePart> parts, std::span<const settings::Corpus> corpora) {
  std::vector<double> weights;
  for (const settings::Corpus& corpus : corpora) {
    if (corpus.weight) weights.push_back(*corpus.weight);
  }
  if (weights.empty()) return;
  data::apportion(parts, weights);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].drawn > 0) continue;
    throw std::invalid_argument(fmt::format(
        "--corpus_weights gives {} less than one pair in an epoch: raise its weight of {:g}, or "
        "make it 0 to leave the corpus out",
        corpora[i].prefix, weights[i]));
  }
}

}  // namespace

TrainingCorpus::TrainingCorpus(const settings::Settings& settings,
                               std::span<const data::CorpusOptions> files,
                               const store::Vocabularies& vocabularies) {
  for (const data::CorpusOptions& options : files) {
    data::ParallelCorpus one = data::load_corpus(options, vocabularies.source, vocabularies.target);
    parts.push_back({one.size(), one.size()});
    for (const data::CorpusSide* side : {&one.source, &one.target}) {
      if (std::string text = unknown_warning(*side); !text.empty()) warnings.push_back(text);
    }
    append(std::move(one));
  }
  weigh(parts, settings::corpora(settings));
}

std::uint64_t TrainingCorpus::mixture_fingerprint() const {
  const std::uint64_t pairs = fingerprint();
  return parts.size() == 1 ? pairs : data::extend_fingerprint<data::MixturePart>(pairs, parts);
}

void TrainingCorpus::report(const settings::Settings& settings) const {
  const std::vector<settings::Corpus> corpora = settings::corpora(settings);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const settings::Corpus& corpus = corpora[i];
    if (settings.train_prefix.size() == 1 && corpus.tag.empty() && !corpus.reversed) break;
    report::say(
        fmt::format("Corpus {}: {} pairs, {} to {}, {}; an epoch draws {} ({:.1f}%)", corpus.prefix,
                    parts[i].size, corpus.reversed ? settings.tgt : settings.src,
                    corpus.reversed ? settings.src : settings.tgt,
                    corpus.tag.empty() ? "no tag" : "tag " + corpus.tag, parts[i].drawn,
                    100 * static_cast<double>(parts[i].drawn) / static_cast<double>(size())));
  }
  if (dropped_held_out > 0) {
    report::say(
        fmt::format("Left out of the other corpora: {} pairs with a sentence of the dev set",
                    dropped_held_out));
  }
  for (const std::string& warning : warnings) report::warn(warning);
}

std::string unknown_warning(const data::CorpusSide& side) {
  if (side.unknown_share() <= 0.5) return "";
  return fmt::format(
      "{:.0f}% of {} is unknown to its vocabulary: are the languages or the files swapped?",
      100 * side.unknown_share(), side.name);
}

}  // namespace baton::train
