#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "data/corpus/corpus.h"
#include "layers/model/model.h"
#include "src/inputs/batching.h"
#include "src/settings/settings.h"
#include "src/store/model_folder.h"

namespace baton::train {

/// Throws std::invalid_argument if a flag that training needs is missing or impossible.
void check_training_settings(const settings::Settings& settings);

/// What every rank trains on. Making it reads and checks the files.
struct Inputs {
  /// A process other than the first passes the first one's `shared_vocabularies`.
  explicit Inputs(settings::Settings resolved, std::string_view shared_vocabularies = {});

  std::string shared_vocabularies() const;
  BatchLimits limits() const { return batching.limits; }
  data::Batcher batches(data::BatchPosition start) const {
    return {corpus, batching.options, start};
  }
  /// Everything here that decides the result, as names and values that all ranks must share.
  settings::Facts facts() const;
  /// Describes the data and the model, and warns about text that is mostly unknown.
  void report() const;

  const settings::Settings settings;
  const std::vector<data::CorpusOptions> files;  ///< For each corpus.
  const store::Vocabularies vocabularies;
  const Model model;
  const TrainingCorpus corpus;
  const std::uint64_t corpus_fingerprint;
  const Batching batching;
};

/// What rank 0 evaluates on.
struct HeldOut {
  explicit HeldOut(const Inputs& inputs);

  data::EvaluationSet dev;
  std::optional<data::EvaluationSet> test;
};

}  // namespace baton::train
