// Options that choose a model and decode with it.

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
     "The longest output; 0 lets the length of each source decide.",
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
    {"split_sentences", &S::split_sentences, "true",
     "A model of ordinary text translates each sentence of a line apart, and joins them."},
    {"protect_spans", &S::protect_spans, "true",
     "Copy web and mail addresses, tags, format slots and emoji unchanged."},
    {"retry_cut", &S::retry_cut, "true",
     "Search again with more room when an output reaches twice the length of its source."},
    {"allow_empty", &S::allow_empty, "false", "Let a source with text get an empty translation."},
    {"min_length", &S::min_length, "0", "The fewest tokens in a translation.",
     {0, decode::kMaxMinLength}},
    {"no_repeat_ngram_size", &S::no_repeat_ngram_size, "0",
     "No run of this many tokens occurs twice in a translation; 0 allows any."},
    {"top_k", &S::top_k, "0", "Sample from this many of the likeliest words; 0 is all."},
    {"top_p", &S::top_p, "1",
     "Sample from the fewest words whose probabilities add up to this.", {1e-6, 1}},
  });
  table.add("Decoding", kTranslate, Role::kLocal, {
    {"random_seed", &S::random_seed, "", "Decides the samples. By default the model's.", kSeeds},
    {"glossary", &S::glossary, "",
     "A table of source terms and the translations that they must get."},
    {"glossary_columns", &S::glossary_columns, "",
     "The source's and the target's column in --glossary, by number or name, such as 2,1."},
    {"prefixes", &S::prefixes, "", "Each translation starts with its line of this file."},
    {"score_targets", &S::score_targets, "",
     "Do not search, but give the log-probability of each line of this file as the translation."},
    {"benchmark", &S::benchmark, "",
     "Print timings as JSON instead of translations: of all the input, or of each line alone.", {},
     {"", "throughput", "latency"}},
  });
  table.add("Input and output", kTranslate, Role::kLocal, {
    {"input", &S::input, "", "The file to translate. By default standard input."},
    {"output", &S::output, "", "The file to write. By default standard output."},
    {"quiet", &S::quiet, "false", "Write only warnings and errors to standard error."},
    {"skip_bad_lines", &S::skip_bad_lines, "false",
     "A line that is not UTF-8, or is too long for the model, gets an empty line and a warning."},
  });
  table.add("Decoding a file instead of training", kTrain, Role::kLocal, {
    {"inference_input_file", &S::inference_input_file, "",
     "Translate this file with the latest checkpoint in --out_dir."},
    {"inference_output_file", &S::inference_output_file, "", "Where the translations go."},
    {"inference_ref_file", &S::inference_ref_file, "", "References to score them by --metrics."},
    {"inference_list", &S::inference_list, "", "Translate only these lines, counted from 0."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
