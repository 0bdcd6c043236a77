// Options for text: corpora, vocabularies, decoding and scoring.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_model_folder(Table& table) {
  table.add("Model", kTrain, Role::kLocal, {
    {"out_dir", &S::out_dir, "", "The model folder. A checkpoint in it is resumed."},
    {"override_loaded_hparams", &S::override_loaded_hparams, "false",
     "Inherit nothing from the saved model but its shape and its seed."},
  });
  table.add("Model", kTranslate, Role::kLocal, {
    {"model", &S::model, "",
     "A checkpoint, or a model folder: its best model by BLEU, or else its latest checkpoint."},
  });
}

void add_data(Table& table) {
  table.add("Data", kTrain, Role::kShape, {
    {"src", &S::src, "", "The file suffix of the source language, such as vi."},
    {"tgt", &S::tgt, "", "The file suffix of the target language, such as en."},
  });
  table.add("Data", kTrain, Role::kPath, {
    {"train_prefix", &S::train_prefix, "",
     "The corpus is PREFIX.SRC and PREFIX.TGT, or the tab-separated file PREFIX. It may be a glob "
     "pattern."},
    {"dev_prefix", &S::dev_prefix, "", "The development set, which picks the best model."},
    {"test_prefix", &S::test_prefix, "", "An optional test set."},
    {"vocab_prefix", &S::vocab_prefix, "",
     "The vocabularies, with a token on each line. Without them, subwords are learnt."},
    {"embed_prefix", &S::embed_prefix, "",
     "Pretrained vectors for one language or both, as GloVe or word2vec text. They stay frozen."},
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
     "The source's and the target's field in tab-separated files, such as 2,1."},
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
  });
}

void add_decoding(Table& table) {
  table.add("Decoding", kTrain | kTranslate, Role::kSaved, {
    {"beam_width", &S::beam_width, "0", "A width above 1 means beam search.",
     {0, decode::kMaxBeamWidth}},
    {"infer_mode", &S::infer_mode, "", "By default the beam width decides.", {},
     {"", "greedy", "sample", "beam_search"}},
    {"length_penalty_weight", &S::length_penalty_weight, "0",
     "Scores are divided by ((5 + length) / 6) to this power.", {0, 10}},
    {"coverage_penalty_weight", &S::coverage_penalty_weight, "0",
     "Favours translations that attend to every source word.", {0, 100}},
    {"sampling_temperature", &S::sampling_temperature, "0", "For --infer_mode=sample.", {0, 1000}},
    {"infer_batch_size", &S::infer_batch_size, "",
     "Sentences at a time. By default 32 on the CPU and 256 on a GPU.", kLength},
    {"src_max_len_infer", &S::src_max_len_infer, "0", "Input is cut to this length; 0 is none."},
    {"tgt_max_len_infer", &S::tgt_max_len_infer, "0",
     "The longest output; 0 is twice the length of its source, and 10 more with subwords.",
     {0, 65536}},
    {"subword_option", &S::subword_option, "",
     "Join the pieces of text that BPE or SentencePiece has cut, in output and references.", {},
     {"", "bpe", "spm"}},
  });
  table.add("Decoding", kTrain | kTranslate, Role::kLocal, {
    {"num_translations_per_input", &S::num_translations_per_input, "1",
     "Lines of output for each line of input: the best of the beam, or samples.",
     {1, decode::kMaxBeamWidth}},
    {"ckpt", &S::ckpt, "", "Decode with this checkpoint, or with the latest in this folder."},
    {"tokenized", &S::tokenized, "false",
     "With --moses_corpus: read and write text as the corpus has it, not ordinary text."},
    {"replace_unk", &S::replace_unk, "false",
     "Replace each <unk> with the source word that it attends to most."},
    {"ensemble", &S::ensemble, "",
     "Another model folder or checkpoint to average probabilities with. Repeat the flag for more.",
     {}, {}, true},
    {"output_format", &S::output_format, "text",
     "nbest is the Moses list, LINE ||| TEXT ||| FEATURES ||| SCORE. json is an object a line.", {},
     {"text", "nbest", "json"}},
    {"alignments", &S::alignments, "",
     "Add the source token that each output token attends to most, or all the weights.", {},
     {"", "hard", "soft"}},
  });
  table.add("Decoding", kTranslate, Role::kLocal, {
    {"random_seed", &S::random_seed, "", "Decides the samples. By default the model's.", kSeeds},
    {"score_targets", &S::score_targets, "",
     "Do not search, but give the log-probability of each line of this file as the translation."},
    {"benchmark", &S::benchmark, "",
     "Print timings as JSON instead of translations: of all the input, or of each line alone.", {},
     {"", "throughput", "latency"}},
  });
  table.add("Decoding a file instead of training", kTrain, Role::kLocal, {
    {"inference_input_file", &S::inference_input_file, "",
     "Translate this file with the latest checkpoint in --out_dir."},
    {"inference_output_file", &S::inference_output_file, "", "Where the translations go."},
    {"inference_ref_file", &S::inference_ref_file, "", "References to score them by --metrics."},
    {"inference_list", &S::inference_list, "", "Translate only these lines, counted from 0."},
  });
}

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
