#pragma once

#include <future>

#include "data/batches/batcher.h"
#include "layers/batch.h"
#include "src/inputs/corpora.h"
#include "src/settings/settings.h"
#include "src/store/model_folder.h"

namespace baton::train {

/// How a corpus is dealt into batches, and the most that any of them will hold.
struct Batching {
  /// Throws std::invalid_argument if the sampling or noise that is asked for does not suit the
  /// vocabularies.
  Batching(const settings::Settings& settings, const store::Vocabularies& vocabularies,
           const TrainingCorpus& corpus);

  data::BatchOptions options;
  BatchLimits limits;
};

/// For work that may go on beside other work, unless there is only one thread for text.
std::launch text_launch(const settings::Settings& settings);

}  // namespace baton::train
