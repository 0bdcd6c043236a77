#include "src/train/schedule/plateau.h"

#include <fmt/format.h>

#include "data/base/fingerprint.h"
#include "src/base/console.h"

namespace baton::train {
namespace {

bool watches(const settings::Settings& settings) {
  return settings.decay_scheme == "plateau" || settings.early_stopping > 0;
}

}  // namespace

bool checks_at(const settings::Settings& settings, std::int64_t step) {
  return watches(settings) &&
         (step % settings.evaluation_period() == 0 ||
          (settings.dev_metric == "ppl" && step % settings.checkpoint_period() == 0));
}

void rebase(store::Plateau& plateau, const settings::Settings& settings,
            const data::EvaluationSet& dev) {
  if (!watches(settings)) return;
  std::uint64_t basis = data::extend_fingerprint<char>(0, settings.dev_metric);
  for (const std::string& line : dev.references) {
    basis = data::extend_fingerprint<char>(basis, line);
  }
  if (basis != plateau.basis) plateau = {.basis = basis, .cuts = plateau.cuts};
}

void note_score(store::Plateau& plateau, const settings::Settings& settings, double score) {
  // A best of zero is none yet: a model that scores no BLEU has not begun to level off.
  const bool better = settings.dev_metric == "ppl" ? score < plateau.best : score > plateau.best;
  if (better || plateau.best == 0) {
    plateau.best = score;
    plateau.stale = 0;
    return;
  }
  ++plateau.stale;
  if (settings.decay_scheme == "plateau" && plateau.stale % settings.plateau_patience == 0) {
    ++plateau.cuts;
    report::say(fmt::format("Lowering the learning rate: dev {} has not improved on {:.2f}",
                            settings.dev_metric, plateau.best));
  }
}

bool is_finished(const store::Progress& progress, const settings::Settings& settings) {
  return progress.step >= settings.num_train_steps ||
         (settings.early_stopping > 0 && progress.plateau.stale >= settings.early_stopping);
}

}  // namespace baton::train
