#pragma once

#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in tables/data.cpp.
struct DataSettings {
  // Data and vocabularies.
  std::string src, tgt, dev_prefix, test_prefix;
  std::vector<std::string> train_prefix;
  int src_max_len{}, tgt_max_len{}, num_buckets{};
  std::string vocab_prefix, embed_prefix, subword_option, sos, eos;
  bool check_special_token{}, pretrained_src{}, pretrained_tgt{};
  std::string pretrained_src_rows, pretrained_tgt_rows, tsv_quotes;
  std::vector<std::string> tsv_columns;
  int dev_pairs{}, batch_tokens{}, filter_max_len{};
  double filter_length_ratio{};
  bool filter_duplicates{}, moses_corpus{}, fold_vietnamese_tones{}, fold_vietnamese_eth{};

  // Subwords.
  std::string sentencepiece_type, sentencepiece_model, tgt_sentencepiece_model, sampled_side;
  int sentencepiece_vocab_size{};
  bool sentencepiece_joint{};
  double sentencepiece_alpha{}, bpe_dropout{};
};

}  // namespace baton::settings
