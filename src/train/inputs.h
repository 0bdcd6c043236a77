#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "data/corpus.h"
#include "layers/model.h"
#include "src/settings/settings.h"
#include "src/store/model_folder.h"

namespace baton::train {

/// Throws std::invalid_argument if a flag that training needs is missing or impossible.
void check_training_settings(const settings::Settings& settings);

/// What every rank trains on. Making it reads and checks the files.
struct Inputs {
  explicit Inputs(settings::Settings resolved);

  BatchLimits limits() const;
  /// Everything here that decides the result, as names and values that all ranks must share.
  settings::Facts facts() const;
  /// Describes the data and the model, and warns about text that is mostly unknown.
  void report() const;

  const settings::Settings settings;
  const store::Vocabularies vocabularies;
  const Model model;
  const data::ParallelCorpus corpus;
  const std::uint64_t corpus_fingerprint;
};

/// What rank 0 evaluates on.
struct HeldOut {
  explicit HeldOut(const Inputs& inputs);

  data::EvaluationSet dev;
  std::optional<data::EvaluationSet> test;
};

}  // namespace baton::train
