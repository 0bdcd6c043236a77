#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/batches/mixture.h"
#include "data/corpus/corpus.h"
#include "src/settings/settings.h"
#include "src/store/model_folder.h"

namespace baton::train {

/// The corpora of all the --train_prefix flags, end to end.
struct TrainingCorpus : data::ParallelCorpus {
  /// `files` has an entry for each of `settings::corpora`.
  TrainingCorpus(const settings::Settings& settings, std::span<const data::CorpusOptions> files,
                 const store::Vocabularies& vocabularies);

  /// Of the pairs and their weights. For one corpus it is that of the pairs alone.
  std::uint64_t mixture_fingerprint() const;
  /// Describes each corpus if there is more to say than the totals do, and warns about text that is
  /// mostly unknown.
  void report(const settings::Settings& settings) const;

  std::vector<data::MixturePart> parts;
  std::vector<std::string> warnings;
};

/// The warning for a file that is mostly unknown to its vocabulary, or nothing.
std::string unknown_warning(const data::CorpusSide& side);

}  // namespace baton::train
