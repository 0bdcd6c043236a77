// Options for importing and exporting models.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_conversion(Table& table) {
  table.add("Importing", kImport, Role::kLocal, {
    {"from", &S::model, "",
     "The out_dir of tensorflow/nmt, whose latest checkpoint is taken, or one checkpoint in it."},
    {"output", &S::output, "", "The new model folder."},
    {"vocab_prefix", &S::vocab_prefix, "",
     "The vocabularies are PREFIX.SRC and PREFIX.TGT. By default, those that the hparams name."},
    {"embed_prefix", &S::embed_prefix, "", "The same for pretrained vectors, if the model has any."},
    {"hparams_path", &S::hparams_path, "",
     "For a checkpoint with no hparams file beside it: the JSON file that it was trained with."},
    {"src", &S::src, "", "The source language, if that file does not name it."},
    {"tgt", &S::tgt, "", "The target language, likewise."},
  });
  table.add("Exporting", kExport, Role::kLocal, {
    {"model", &S::model, "",
     "A checkpoint, or a model folder: its best model by BLEU, or else its latest checkpoint."},
    {"precision", &S::precision, "int8",
     "How the weights are stored. int8 is the smallest, and the fastest on a CPU.", {},
     {"int8", "bf16", "fp32"}},
    {"output", &S::output, "", "The new model folder."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
