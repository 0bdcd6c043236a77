#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/vocabulary.h"
#include "layers/backend/device.h"
#include "layers/model_config.h"
#include "src/decode/translator.h"

namespace baton::settings {

/// The value of every option, under the name of its flag. `Request::resolve` makes one, and
/// option_table.cpp has each one's default, range and meaning.
struct Settings {
  // Data and vocabularies.
  std::string src, tgt, train_prefix, dev_prefix, test_prefix, out_dir;
  int src_max_len{}, tgt_max_len{}, num_buckets{};
  std::string vocab_prefix, embed_prefix, subword_option, sos, eos;
  bool share_vocab{}, check_special_token{}, pretrained_src{}, pretrained_tgt{};

  // The network. The depths of both sides are always filled in.
  std::string preset, hparams_path;
  int num_units{}, num_layers{};
  std::optional<int> num_encoder_layers, num_decoder_layers;
  std::string encoder_type, attention, attention_architecture, init_op;
  bool residual{}, output_attention{}, pass_hidden_state{};
  double dropout{}, forget_bias{}, init_weight{};

  // Training. The rate is always filled in.
  std::string optimizer, decay_scheme, warmup_scheme;
  std::optional<double> learning_rate;
  double max_gradient_norm{};
  int num_train_steps{}, batch_size{}, warmup_steps{};
  std::optional<std::int64_t> random_seed;

  // Reports and checkpoints.
  int steps_per_stats{}, steps_per_checkpoint{}, steps_per_external_eval{}, num_keep_ckpts{};
  std::vector<std::string> metrics;
  bool avg_ckpts{}, override_loaded_hparams{};

  // Decoding.
  std::string model, ckpt, inference_input_file, inference_output_file, inference_ref_file;
  std::vector<std::string> inference_list;
  std::string infer_mode;
  int beam_width{}, num_translations_per_input{}, src_max_len_infer{}, tgt_max_len_infer{};
  std::optional<int> infer_batch_size;
  double length_penalty_weight{}, coverage_penalty_weight{}, sampling_temperature{};

  // The machine and the plan.
  std::string device, precision, lstm_kernels;
  std::optional<int> num_gpus, ranks;
  int threads{}, micro_batches{}, gpu_partitions{};
  std::string strategy, schedule, plan, gradient_exchange, communicator, rendezvous;
  bool cuda_graphs{}, sharded_update{};
  double memory_limit_mb{}, link_latency_us{}, link_gb_per_s{}, stall_timeout{};

  // `baton bench` and `baton score`.
  int src_vocab_size{}, tgt_vocab_size{}, src_len{}, tgt_len{}, rounds{};
  std::optional<int> steps_per_round;
  std::vector<std::string> ref;
  std::string tokenize, smooth_method;
  std::optional<double> smooth_value;
  int chrf_word_order{};
  bool lowercase{}, chrf_lowercase{}, normalize{}, json{};

  // Flags of tensorflow/nmt that Baton only checks.
  std::string unit_type, scope;
  int max_train{}, num_embeddings_partitions{}, num_sampled_softmax{}, num_inter_threads{},
      num_intra_threads{}, jobid{}, num_workers{};
  bool use_char_encode{}, time_major{}, language_model{}, colocate_gradients_with_ops{},
      log_device_placement{};

  /// For each option that is not at its default: the flag, preset or file that set it.
  std::map<std::string, std::string, std::less<>> origins;

  std::int64_t checkpoint_period() const;
  std::int64_t evaluation_period() const;
};

/// The place of `value` among the choices of an option, as an enumeration that has their order.
int choice_index(std::string_view option, std::string_view value);
template <typename Enum>
Enum choice(std::string_view option, std::string_view value) {
  return static_cast<Enum>(choice_index(option, value));
}

data::VocabularyOptions vocabulary_options(const Settings& settings);

ModelConfig model_config(const Settings& settings, int source_vocabulary, int target_vocabulary);
ModelConfig model_config(const Settings& settings, const data::Vocabulary& source,
                         const data::Vocabulary& target);

/// Throws std::invalid_argument if the decoding flags contradict each other or the model.
decode::SearchOptions search_options(const Settings& settings, DeviceKind device);

/// Names and values on which the ranks of a job must agree.
using Facts = std::vector<std::pair<std::string, std::string>>;

/// The settings that decide what training does.
Facts result_facts(const Settings& settings);

/// What the user should hear about settings that are accepted but not followed to the letter.
std::vector<std::string> notices(const Settings& settings);

}  // namespace baton::settings
