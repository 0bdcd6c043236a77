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
     "Of bleu, sacrebleu, chrf, rouge, accuracy and word_accuracy. The best model by each is kept."},
    {"sample_translations", &S::sample_translations, "3",
     "Dev sentences whose source, reference and output are shown at each scoring.", {0, 100}},
    {"num_keep_ckpts", &S::num_keep_ckpts, "5", "Checkpoints to keep; 0 keeps them all."},
    {"avg_ckpts", &S::avg_ckpts, "false", "Also score and save the mean of the kept checkpoints."},
  });
  table.add("Reports and checkpoints", kTrain, Role::kLocal, {
    {"trace", &S::trace, "false",
     "Time every pass, and write trace.json into --out_dir, for Perfetto or chrome://tracing."},
    {"trace_steps", &S::trace_steps, "200", "The trace holds this many of the last updates.",
     {1, 100000}},
    {"input_delay_ms", &S::input_delay_ms, "0",
     "Emulate slow input: each batch takes this many milliseconds longer to make.", {0, 10000}},
  });
  table.add("Report", kReport, Role::kLocal, {
    {"model", &S::model, "", "The folder of a training run, which may still be going on."},
    {"output", &S::output, "", "The page to write; by default report.html in that folder."},
    {"compare_json", &S::compare_json, "",
     "The output of `baton compare --json`; by default comparison.json in that folder."},
    {"plan_json", &S::plan_json, "",
     "The output of `baton plan --json`, whose scaling is drawn. Repeat it for several clusters.",
     {}, {}, true},
    {"cluster", &S::cluster, "",
     "Predict scaling on this cluster, as `baton plan` does. With no plans to draw, 8xh100-nvlink."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
