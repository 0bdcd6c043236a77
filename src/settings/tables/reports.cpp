// Options for what a run reports and saves.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_reports(Table& table) {
  table.add("Reports and checkpoints", kTrain, Role::kSaved, {
    {"steps_per_stats", &S::steps_per_stats, "100", "Steps between log lines.", kPositive},
    {"steps_per_checkpoint", &S::steps_per_checkpoint, "0",
     "Steps between checkpoints, each with dev perplexity; 0 is 10 log lines."},
    {"steps_per_external_eval", &S::steps_per_external_eval, "0",
     "Steps between translations of the dev and test sets; 0 is 50 log lines."},
    {"metrics", &S::metrics, "bleu",
     "Of bleu, chrf, rouge, accuracy and word_accuracy. The best model by each is kept."},
    {"num_keep_ckpts", &S::num_keep_ckpts, "5", "Checkpoints to keep; 0 keeps them all."},
    {"avg_ckpts", &S::avg_ckpts, "false", "Also score and save the mean of the kept checkpoints."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
