#pragma once

#include <optional>
#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in text.cpp.
struct TextSettings {
  std::string out_dir, model;
  bool override_loaded_hparams{};

  // Data and vocabularies.
  std::string src, tgt, train_prefix, dev_prefix, test_prefix;
  int src_max_len{}, tgt_max_len{}, num_buckets{};
  std::string vocab_prefix, embed_prefix, subword_option, sos, eos;
  bool check_special_token{}, pretrained_src{}, pretrained_tgt{};
  std::vector<std::string> tsv_columns;
  int dev_pairs{}, batch_tokens{}, filter_max_len{};
  double filter_length_ratio{};
  bool filter_duplicates{}, moses_corpus{}, fold_vietnamese_tones{};

  // Subwords.
  std::string sentencepiece_type, sentencepiece_model, tgt_sentencepiece_model, sampled_side;
  int sentencepiece_vocab_size{};
  bool sentencepiece_joint{};
  double sentencepiece_alpha{}, bpe_dropout{};

  // Decoding.
  std::string ckpt, inference_input_file, inference_output_file, inference_ref_file;
  std::vector<std::string> inference_list;
  std::string infer_mode;
  int beam_width{}, num_translations_per_input{}, src_max_len_infer{}, tgt_max_len_infer{};
  std::optional<int> infer_batch_size;
  double length_penalty_weight{}, coverage_penalty_weight{}, sampling_temperature{};
  std::vector<std::string> ensemble;
  std::string output_format, alignments, score_targets, benchmark;
  bool tokenized{}, replace_unk{};

  // `baton score`.
  std::vector<std::string> ref;
  std::string tokenize, smooth_method;
  std::optional<double> smooth_value;
  int chrf_word_order{};
  bool lowercase{}, chrf_lowercase{}, normalize{};
  std::string baseline, detokenize;
  bool confidence{};
  int resamples{};
};

}  // namespace baton::settings
