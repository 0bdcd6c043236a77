// Options for mixing corpora, and for text as people type it.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_mixing(Table& table) {
  table.add("Several corpora", kTrain, Role::kPath, {
    {"corpus_weights", &S::corpus_weights, "",
     "A number for each --train_prefix, such as 3,1: pairs are drawn in those proportions. Without "
     "it, each pair is drawn once an epoch."},
    {"corpus_tags", &S::corpus_tags, "",
     "A name or none for each, such as none,bt: the token <bt> is put in front of its sources."},
    {"corpus_directions", &S::corpus_directions, "",
     "For each, forward, or reversed to train on it from --tgt to --src."},
  });
  table.add("Several corpora", kTrain, Role::kSaved, {
    {"known_tags", &S::known_tags, "",
     "Tags that get a token though no corpus has them yet, for fine-tuning later."},
  });
  table.add("Several corpora", kTrain | kTranslate, Role::kPath, {
    {"tag", &S::tag, "",
     "The tag for text to translate, dev and test sets included, or none. The default is that of "
     "the first corpus."},
  });
  table.add("Everyday text", kTrain, Role::kSaved, {
    {"case_noise", &S::case_noise, "0",
     "The share of sources whose case is changed, drawn afresh in each epoch.", {0, 1}},
    {"diacritic_noise", &S::diacritic_noise, "0",
     "The share of sources that lose their diacritics.", {0, 1}},
    {"copy_noise", &S::copy_noise, "0",
     "The share of pairs that get a made-up number, code or name on both sides.", {0, 1}},
  });
  table.add("Everyday text", kTrain | kTranslate, Role::kSaved, {
    {"fold_capitals", &S::fold_capitals, "true",
     "Translate a line in capitals as if it had its usual case, and answer in capitals."},
    {"restore_diacritics", &S::restore_diacritics, "auto",
     "Put the diacritics back into a sentence that has none, by a language model of the corpus. "
     "With auto, training makes one when it learns subwords for a Vietnamese source.", {}, {"auto", "true", "false"}},
    {"repair_copies", &S::repair_copies, "auto",
     "Correct long numbers and codes that a translation miscopies. auto is true for a model that "
     "was trained with --copy_noise.", {}, {"auto", "true", "false"}},
    {"repair_names", &S::repair_names, "auto",
     "Translate a sentence again if it has lost a Vietnamese name of a person or a place. auto is "
     "true for a Vietnamese-English model that was trained with --copy_noise.", {}, {"auto", "true", "false"}},
  });
}

// clang-format on

}  // namespace baton::settings::tables
