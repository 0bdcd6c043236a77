// Options of `baton score`.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_score(Table& table) {
  table.add("Scoring", kScore, Role::kLocal, {
    {"ref", &S::ref, "", "A file of references. Repeat the flag for several.", {}, {}, true},
    {"metrics", &S::metrics, "bleu,chrf", "Of bleu, chrf and chrf++."},
    {"tokenize", &S::tokenize, "13a", "The tokeniser for BLEU.", {}, {"13a", "intl", "none"}},
    {"lowercase", &S::lowercase, "false", "BLEU ignores case."},
    {"smooth_method", &S::smooth_method, "exp", "The smoothing of BLEU.", {},
     {"exp", "none", "floor", "add-k"}},
    {"smooth_value", &S::smooth_value, "", "By default 0.1 for floor and 1 for add-k."},
    {"chrf_word_order", &S::chrf_word_order, "0", "Word n-grams in chrF.", {0, 6}},
    {"chrf_lowercase", &S::chrf_lowercase, "false", "chrF ignores case."},
    {"normalize", &S::normalize, "true", "Compare text in NFC, which sacreBLEU does not do."},
    {"detokenize", &S::detokenize, "",
     "All text is Moses-tokenised in this language, such as en: make it ordinary first."},
    {"confidence", &S::confidence, "false", "Add 95% confidence intervals, by the bootstrap."},
    {"baseline", &S::baseline, "",
     "Another system's output, to test the difference from by the paired bootstrap."},
    {"resamples", &S::resamples, "1000", "For the bootstrap.", {1, 1e6}},
    {"random_seed", &S::random_seed, "", "For the bootstrap. By default sacreBLEU's 12345.", kSeeds},
  });
}

// clang-format on

}  // namespace baton::settings::tables
