#pragma once

#include <cstdint>

#include "data/corpus/corpus.h"
#include "src/settings/settings.h"
#include "src/store/checkpoint.h"

// Checks of the dev score, for the plateau schedule and for early stopping.

namespace baton::train {

/// Whether the score after this step counts. The one at which a run happens to end does not, or
/// ending it would change the result.
bool checks_at(const settings::Settings& settings, std::int64_t step);

/// Forgets a best score that is of another dev set or metric.
void rebase(store::Plateau& plateau, const settings::Settings& settings,
            const data::EvaluationSet& dev);

/// Takes the score of a check.
void note_score(store::Plateau& plateau, const settings::Settings& settings, double score);

/// Whether a run has had all its steps, or stops early.
bool is_finished(const store::Progress& progress, const settings::Settings& settings);

}  // namespace baton::train
