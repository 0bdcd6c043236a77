#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in tables/learning.cpp.
struct LearningSettings {
  // The network. The depths of both sides are always filled in.
  std::string preset, hparams_path;
  int num_units{}, num_layers{}, attention_heads{};
  std::optional<int> num_encoder_layers, num_decoder_layers;
  std::string unit_type, encoder_type, attention, attention_architecture, init_op;
  bool share_vocab{}, residual{}, output_attention{}, pass_hidden_state{};
  bool tie_embeddings{}, join_directions{}, pad_units{};
  double dropout{}, output_dropout{}, word_dropout{}, recurrent_dropout{}, forget_bias{},
      init_weight{};

  // Training. The rate is always filled in.
  std::string optimizer, decay_scheme, warmup_scheme;
  std::optional<double> learning_rate;
  double max_gradient_norm{};
  int num_train_steps{}, batch_size{}, warmup_steps{};
  std::optional<std::int64_t> random_seed;
  std::string loss_per, dev_metric, init_from;
  bool init_weights_only{};
  std::optional<double> weight_decay;
  double label_smoothing{}, consistency_weight{};
  double adam_beta1{}, adam_beta2{}, adam_epsilon{}, moving_average{};
  double min_learning_rate{}, plateau_factor{};
  int plateau_patience{}, early_stopping{};

  // `baton average`.
  std::vector<std::string> ckpts;
  int last{};
};

}  // namespace baton::settings
