// Options for corpora, vocabularies and subwords.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_data(Table& table) {
  table.add("Data", kTrain, Role::kShape, {
    {"src", &S::src, "", "The file suffix of the source language, such as vi."},
    {"tgt", &S::tgt, "", "The file suffix of the target language, such as en."},
  });
  table.add("Data", kTrain, Role::kPath, {
    {"train_prefix", &S::train_prefix, "",
     "The corpus is PREFIX.SRC and PREFIX.TGT, or the TSV, CSV, JSON Lines or TMX file PREFIX. It "
     "may be a glob pattern. Repeat the flag for more corpora.", {}, {}, true},
    {"dev_prefix", &S::dev_prefix, "", "The development set, which picks the best model."},
    {"test_prefix", &S::test_prefix, "", "An optional test set."},
    {"vocab_prefix", &S::vocab_prefix, "",
     "The vocabularies, with a token on each line. Without them, subwords are learnt."},
    {"embed_prefix", &S::embed_prefix, "",
     "Pretrained vectors for one language or both, as GloVe or word2vec text. They stay frozen, "
     "and words without one are trained."},
  });
  table.add("Data", kTrain, Role::kSaved, {
    {"src_max_len", &S::src_max_len, "50", "Training sources are cut to this length; 0 is none."},
    {"tgt_max_len", &S::tgt_max_len, "50", "Training targets are cut to this length; 0 is none."},
    {"num_buckets", &S::num_buckets, "5", "Length buckets; 1 turns them off.", kLength},
    {"batch_tokens", &S::batch_tokens, "0",
     "Size batches by this many tokens a side, padding included, and not by --batch_size.",
     {0, 1 << 23}},
    {"dev_pairs", &S::dev_pairs, "0",
     "In place of --dev_prefix: hold this many pairs out of the corpus.", {0, 1e6}},
    {"tsv_columns", &S::tsv_columns, "",
     "The source's and the target's column in a TSV, CSV, JSON Lines or TMX file, by number or "
     "name, such as 2,1."},
    {"tsv_quotes", &S::tsv_quotes, "auto",
     "Whether quotation marks around a cell are kept as text. auto removes a CSV writer's.", {},
     {"auto", "keep", "remove"}},
    {"filter_max_len", &S::filter_max_len, "0",
     "Leave out training pairs with more tokens than this on a side; 0 keeps them."},
    {"filter_length_ratio", &S::filter_length_ratio, "0",
     "Leave out those with a side more than this many times as long as the other.", {0, 1e6}},
    {"filter_duplicates", &S::filter_duplicates, "false", "Leave out repeats of a pair."},
  });
  table.add("Data", kTrain | kTranslate, Role::kSaved, {
    {"moses_corpus", &S::moses_corpus, "false",
     "The corpus is tokenised and escaped by Moses. Translating then converts from and to "
     "ordinary text."},
    {"fold_vietnamese_tones", &S::fold_vietnamese_tones, "false",
     "Read a source's h\u00F2a as ho\u00E0, and likewise for oe and uy."},
    {"fold_vietnamese_eth", &S::fold_vietnamese_eth, "true",
     "If a language is Vietnamese, read an Icelandic \u00D0 that starts a word as \u0110."},
  });
  table.add("Data", kTrain, Role::kShape, {
    {"sos", &S::sos, "<s>", "The token that starts a sentence."},
    {"eos", &S::eos, "</s>", "The token that ends a sentence."},
    {"check_special_token", &S::check_special_token, "true",
     "Put <unk> and those two tokens in front of a vocabulary that does not start with them."},
  });
  table.add("Subwords", kTrain, Role::kShape, {
    {"sentencepiece_vocab_size", &S::sentencepiece_vocab_size, "0",
     "Learn this many pieces from the corpus; 0 picks a number that suits its size.", {0, 1 << 20}},
    {"sentencepiece_type", &S::sentencepiece_type, "unigram", "How they are learnt.", {},
     {"unigram", "bpe"}},
    {"sentencepiece_joint", &S::sentencepiece_joint, "true", "One model for both languages."},
  });
  table.add("Subwords", kTrain, Role::kPath, {
    {"sentencepiece_model", &S::sentencepiece_model, "", "Use this .model file instead."},
    {"tgt_sentencepiece_model", &S::tgt_sentencepiece_model, "", "Another one for the target."},
  });
  table.add("Subwords", kTrain, Role::kSaved, {
    {"sentencepiece_alpha", &S::sentencepiece_alpha, "0",
     "Sample unigram pieces in each epoch: 0.1 varies them much and 1 little; 0 is off.", {0, 100}},
    {"bpe_dropout", &S::bpe_dropout, "0", "Leave out each BPE merge with this probability.", {0, 1}},
    {"sampled_side", &S::sampled_side, "both", "Where those two apply.", {}, {"both", "src", "tgt"}},
  });
  table.add("", 0, Role::kFact, {
    {"pretrained_src", &S::pretrained_src, "false", "The source embeddings are frozen."},
    {"pretrained_tgt", &S::pretrained_tgt, "false", "The target embeddings are frozen."},
    {"pretrained_src_rows", &S::pretrained_src_rows, "", "Which of them, if not all."},
    {"pretrained_tgt_rows", &S::pretrained_tgt_rows, "", "Likewise for the target."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
