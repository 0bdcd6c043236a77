// Options of `baton score`, and of the scores in training.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_score(Table& table) {
  table.add("Scoring", kTrain, Role::kSaved, {
    {"tokenize", &S::training_tokenize, "",
     "Split the dev and test sets for BLEU with this tokeniser: zh for Chinese, and char for "
     "other text without spaces.", {}, {"", "13a", "intl", "none", "zh", "char"}},
  });
  table.add("Scoring", kScore, Role::kLocal, {
    {"ref", &S::ref, "", "A file of references. Repeat the flag for several.", {}, {}, true},
    {"metrics", &S::metrics, "bleu,chrf", "Of bleu, chrf, chrf++ and ter."},
    {"tokenize", &S::tokenize, "13a",
     "The tokeniser for BLEU: zh is for Chinese, and char for other text without spaces.", {},
     {"13a", "intl", "none", "zh", "char"}},
    {"lowercase", &S::lowercase, "false", "BLEU ignores case."},
    {"smooth_method", &S::smooth_method, "exp", "The smoothing of BLEU.", {},
     {"exp", "none", "floor", "add-k"}},
    {"smooth_value", &S::smooth_value, "", "By default 0.1 for floor and 1 for add-k."},
    {"chrf_word_order", &S::chrf_word_order, "0", "Word n-grams in chrF.", {0, 6}},
    {"chrf_lowercase", &S::chrf_lowercase, "false", "chrF ignores case."},
    {"ter_case_sensitive", &S::ter_case_sensitive, "false", "TER tells upper from lower case."},
    {"ter_normalized", &S::ter_normalized, "false", "TER splits punctuation off words."},
    {"ter_no_punct", &S::ter_no_punct, "false", "TER ignores punctuation."},
    {"ter_asian_support", &S::ter_asian_support, "false",
     "Those two also split Han characters, and ignore CJK punctuation."},
    {"sentence_level", &S::sentence_level, "false",
     "Print a line of scores for each sentence, with a column for each metric."},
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
