#pragma once

#include <optional>
#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in tables/decoding.cpp.
struct DecodingSettings {
  std::string out_dir, model;
  bool override_loaded_hparams{};

  std::string ckpt, inference_input_file, inference_output_file, inference_ref_file;
  std::vector<std::string> inference_list;
  std::string infer_mode;
  int beam_width{}, num_translations_per_input{}, src_max_len_infer{}, tgt_max_len_infer{};
  std::optional<int> infer_batch_size;
  double length_penalty_weight{}, coverage_penalty_weight{}, sampling_temperature{};
  std::vector<std::string> ensemble;
  std::string output_format, alignments, score_targets, benchmark;
  bool tokenized{}, replace_unk{};
  int top_k{}, min_length{}, no_repeat_ngram_size{};
  double top_p{};
  bool retry_cut{}, allow_empty{}, split_sentences{}, protect_spans{}, skip_bad_lines{}, quiet{};
  std::string input, glossary, prefixes;
  std::vector<std::string> glossary_columns;
};

}  // namespace baton::settings
