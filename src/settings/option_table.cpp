// Every option of every command. A row is: name, field, default, help, range, choices.
// Choices that stand for an enumeration are listed in its order.

#include "src/settings/options.h"

namespace baton::settings {
namespace {

using S = Settings;

constexpr Range kPositive{.lowest = 1};
constexpr Range kLayers{1, 128};
constexpr Range kRanks{1, 4096};
constexpr Range kLength{1, 65536};
constexpr Range kVocabulary{4, data::kMaxVocabularySize};
constexpr Range kSeeds{0, 1e18};

class Table {
 public:
  Table() {
    add_data();
    add_network();
    add_training();
    add_decoding();
    add_machine();
    add_bench();
    add_score();
    add_leftovers();
  }

  std::span<const Option> options() const { return options_; }

 private:
  void add(std::string_view group, unsigned commands, Role role, std::vector<Option> rows) {
    for (Option& row : rows) {
      row.group = group;
      row.commands = commands;
      row.role = role;
      options_.push_back(std::move(row));
    }
  }

  void add_data();
  void add_network();
  void add_training();
  void add_decoding();
  void add_machine();
  void add_bench();
  void add_score();
  void add_leftovers();

  std::vector<Option> options_;
};

// clang-format off

void Table::add_data() {
  add("Model", kTrain, Role::kLocal, {
    {"out_dir", &S::out_dir, "", "The model folder. A checkpoint in it is resumed."},
    {"override_loaded_hparams", &S::override_loaded_hparams, "false",
     "Inherit nothing from the saved model but its shape and its seed."},
  });
  add("Model", kTranslate, Role::kLocal, {
    {"model", &S::model, "",
     "The model folder. Its best model by BLEU is used, or else its latest checkpoint."},
  });
  add("Model", kTrain | kBench, Role::kLocal, {
    {"preset", &S::preset, "", "Built-in settings. They beat saved ones.", {},
     {"tutorial", "iwslt15", "gnmt"}},
    {"hparams_path", &S::hparams_path, "",
     "A JSON file of settings, with the flags' names as keys. It beats a preset; flags beat it."},
  });
  add("Data", kTrain, Role::kShape, {
    {"src", &S::src, "", "The file suffix of the source language, such as vi."},
    {"tgt", &S::tgt, "", "The file suffix of the target language, such as en."},
  });
  add("Data", kTrain, Role::kPath, {
    {"train_prefix", &S::train_prefix, "",
     "The corpus is PREFIX.SRC and PREFIX.TGT. It may be a glob pattern."},
    {"dev_prefix", &S::dev_prefix, "", "The development set, which picks the best model."},
    {"test_prefix", &S::test_prefix, "", "An optional test set."},
    {"vocab_prefix", &S::vocab_prefix, "", "The vocabularies, with a token on each line."},
    {"embed_prefix", &S::embed_prefix, "",
     "Pretrained vectors for one language or both, as GloVe or word2vec text. They stay frozen."},
  });
  add("Data", kTrain, Role::kSaved, {
    {"src_max_len", &S::src_max_len, "50", "Training sources are cut to this length; 0 is none."},
    {"tgt_max_len", &S::tgt_max_len, "50", "Training targets are cut to this length; 0 is none."},
    {"num_buckets", &S::num_buckets, "5", "Length buckets; 1 turns them off.", kLength},
  });
  add("Data", kTrain, Role::kShape, {
    {"sos", &S::sos, "<s>", "The token that starts a sentence."},
    {"eos", &S::eos, "</s>", "The token that ends a sentence."},
    {"check_special_token", &S::check_special_token, "true",
     "Put <unk> and those two tokens in front of a vocabulary that does not start with them."},
  });
  add("", 0, Role::kFact, {
    {"pretrained_src", &S::pretrained_src, "false", "The source embeddings are frozen."},
    {"pretrained_tgt", &S::pretrained_tgt, "false", "The target embeddings are frozen."},
  });
}

void Table::add_network() {
  add("Network", kTrain | kBench, Role::kLocal, {
    {"num_layers", &S::num_layers, "2", "The depth of both sides.", kLayers},
  });
  add("Network", kTrain | kBench, Role::kShape, {
    {"num_encoder_layers", &S::num_encoder_layers, "", "The depth of the encoder alone.", kLayers},
    {"num_decoder_layers", &S::num_decoder_layers, "", "The depth of the decoder alone.", kLayers},
    {"num_units", &S::num_units, "32", "The width of embeddings, cells and attention.", {1, 16384}},
    {"encoder_type", &S::encoder_type, "uni",
     "Forward layers, a stack for each direction, or one bidirectional layer below forward ones.",
     {}, {"uni", "bi", "gnmt"}},
    {"residual", &S::residual, "false", "Add skip connections around the upper layers."},
    {"attention", &S::attention, "", "The attention score. By default there is no attention.", {},
     {"", "luong", "scaled_luong", "bahdanau", "normed_bahdanau"}},
    {"attention_architecture", &S::attention_architecture, "standard",
     "Input feeding, or GNMT's attention on the bottom layer.", {},
     {"standard", "gnmt", "gnmt_v2"}},
    {"output_attention", &S::output_attention, "true",
     "The softmax reads the attention vector, not the top cell (standard architecture)."},
    {"pass_hidden_state", &S::pass_hidden_state, "true",
     "The encoder's final states start the decoder."},
    {"share_vocab", &S::share_vocab, "false",
     "The source vocabulary and embeddings serve both sides."},
    {"forget_bias", &S::forget_bias, "1.0", "A constant added to the forget gate.", {-100, 100}},
  });
  add("Network", kTrain | kBench, Role::kSaved, {
    {"dropout", &S::dropout, "0.2", "The drop probability at each LSTM layer's input.", {0, 0.999}},
    {"init_op", &S::init_op, "uniform", "How weights start.", {},
     {"uniform", "glorot_normal", "glorot_uniform"}},
    {"init_weight", &S::init_weight, "0.1", "The half-width of the uniform range.", {0, 100}},
  });
}

void Table::add_training() {
  add("Training", kTrain | kBench, Role::kSaved, {
    {"batch_size", &S::batch_size, "128", "Sentences in an update, over all devices together.",
     {1, 1 << 20}},
    {"optimizer", &S::optimizer, "sgd", "The update rule.", {}, {"sgd", "adam"}},
    {"max_gradient_norm", &S::max_gradient_norm, "5.0",
     "Gradients are clipped to this global norm; 0 turns that off.", {0, 1e30}},
    {"random_seed", &S::random_seed, "",
     "Decides initial weights, batch order, dropout and samples. If unset, training draws one.",
     kSeeds},
  });
  add("Training", kTrain, Role::kSaved, {
    {"num_train_steps", &S::num_train_steps, "12000", "Updates in all.", kPositive},
    {"learning_rate", &S::learning_rate, "", "By default 1.0 for sgd and 0.001 for adam.",
     {0, 1e30}},
    {"decay_scheme", &S::decay_scheme, "",
     "Halve the rate over the last third in 4 stages, or over the last half in 5 or 10.", {},
     {"", "luong234", "luong5", "luong10"}},
    {"warmup_steps", &S::warmup_steps, "0", "Steps over which the rate grows from a hundredth."},
    {"warmup_scheme", &S::warmup_scheme, "t2t", "The growth is exponential.", {}, {"t2t"}},
  });
  add("Reports and checkpoints", kTrain, Role::kSaved, {
    {"steps_per_stats", &S::steps_per_stats, "100", "Steps between log lines.", kPositive},
    {"steps_per_checkpoint", &S::steps_per_checkpoint, "0",
     "Steps between checkpoints, each with dev perplexity; 0 is 10 log lines."},
    {"steps_per_external_eval", &S::steps_per_external_eval, "0",
     "Steps between translations of the dev and test sets; 0 is 50 log lines."},
    {"metrics", &S::metrics, "bleu",
     "Of bleu, chrf, rouge, accuracy and word_accuracy. The best model by each is kept."},
    {"num_keep_ckpts", &S::num_keep_ckpts, "5", "Checkpoints to keep; 0 keeps them all."},
    {"avg_ckpts", &S::avg_ckpts, "false", "Also score and save the mean of the kept checkpoints."},
  });
}

void Table::add_decoding() {
  add("Decoding", kTrain | kTranslate, Role::kSaved, {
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
     "The longest output; 0 is twice the length of its source.", {0, 65536}},
    {"subword_option", &S::subword_option, "",
     "Join the pieces of text that BPE or SentencePiece has cut, in output and references.", {},
     {"", "bpe", "spm"}},
  });
  add("Decoding", kTrain | kTranslate, Role::kLocal, {
    {"num_translations_per_input", &S::num_translations_per_input, "1",
     "Lines of output for each line of input: the best of the beam, or samples.",
     {1, decode::kMaxBeamWidth}},
    {"ckpt", &S::ckpt, "", "Decode with this checkpoint, or with the latest in this folder."},
  });
  add("Decoding", kTranslate, Role::kLocal, {
    {"random_seed", &S::random_seed, "", "Decides the samples. By default the model's.", kSeeds},
  });
  add("Decoding a file instead of training", kTrain, Role::kLocal, {
    {"inference_input_file", &S::inference_input_file, "",
     "Translate this file with the latest checkpoint in --out_dir."},
    {"inference_output_file", &S::inference_output_file, "", "Where the translations go."},
    {"inference_ref_file", &S::inference_ref_file, "", "References to score them by --metrics."},
    {"inference_list", &S::inference_list, "", "Translate only these lines, counted from 0."},
  });
}

void Table::add_machine() {
  add("Device", kModelCommands, Role::kLocal, {
    {"device", &S::device, "auto", "auto takes a GPU if there is one.", {},
     {"auto", "cpu", "cuda"}},
    {"precision", &S::precision, "", "By default bf16 or fp16 on a GPU, and fp32 on the CPU.", {},
     {"fp32", "bf16", "fp16"}},
    {"threads", &S::threads, "0", "CPU threads for each rank; 0 shares out the cores.", {0, 1024}},
    {"num_gpus", &S::num_gpus, "", "GPUs on offer, by default one; 0 means the CPU.", {0, 4096}},
    {"lstm_kernels", &S::lstm_kernels, "auto", "What runs LSTM layers on a GPU.", {},
     {"auto", "cudnn", "baton"}},
    {"memory_limit_mb", &S::memory_limit_mb, "0",
     "The most device memory that a rank may take, in MiB; 0 is all."},
  });
  add("Device", kTrain | kBench, Role::kLocal, {
    {"cuda_graphs", &S::cuda_graphs, "true", "Replay whole updates as CUDA graphs."},
  });
  add("Parallelism", kTrain | kBench, Role::kLocal, {
    {"ranks", &S::ranks, "", "Devices on offer. Ranks beyond the number of GPUs share them.",
     kRanks},
    {"strategy", &S::strategy, "auto", "How the work is spread over the ranks.", {},
     {"single", "data", "pipeline", "hybrid", "auto"}},
    {"micro_batches", &S::micro_batches, "0",
     "Parts of a batch; 0 picks a number. On one rank, this is gradient accumulation.", {0, 4096}},
    {"schedule", &S::schedule, "1f1b", "The order of a pipeline's passes.", {},
     {"gpipe", "1f1b", "deferred"}},
    {"gradient_exchange", &S::gradient_exchange, "fp32",
     "The precision in which replicas sum their gradients.", {}, {"fp32", "half"}},
    {"sharded_update", &S::sharded_update, "false",
     "Each replica updates its own share of the weights."},
    {"plan", &S::plan, "", "Run the plan in this file, such as the plan.json of an earlier run."},
    {"communicator", &S::communicator, "auto",
     "auto is NCCL for GPUs and Gloo for the CPU. With local, ranks are threads.", {},
     {"auto", "nccl", "gloo", "local"}},
    {"rendezvous", &S::rendezvous, "", "HOST:PORT of rank 0, under mpirun or srun."},
    {"stall_timeout", &S::stall_timeout, "300",
     "Seconds without progress after which a rank ends the job.", {0.1, 1e7}},
  });
  add("Emulating a cluster", kTrain | kBench, Role::kLocal, {
    {"gpu_partitions", &S::gpu_partitions, "0",
     "Cut one GPU into this many parts, one for each rank.", {0, 64}},
    {"link_latency_us", &S::link_latency_us, "0",
     "The latency of the local communicator, in microseconds.", {0, 1e7}},
    {"link_gb_per_s", &S::link_gb_per_s, "0",
     "The bandwidth of the local communicator, in gigabytes a second; 0 is no limit.", {0, 1e6}},
  });
}

void Table::add_bench() {
  add("Benchmark", kBench, Role::kLocal, {
    {"src_vocab_size", &S::src_vocab_size, "7709", "Source words.", kVocabulary},
    {"tgt_vocab_size", &S::tgt_vocab_size, "17191", "Target words.", kVocabulary},
    {"src_len", &S::src_len, "24", "Words in each source.", kLength},
    {"tgt_len", &S::tgt_len, "22", "Decoder positions for each target: its words and </s>.",
     {2, kLength.highest}},
    {"rounds", &S::rounds, "5", "Timed rounds, of which the median counts.", kLength},
    {"steps_per_round", &S::steps_per_round, "", "By default 20 on a GPU and 1 on the CPU.",
     kLength},
  });
  add("Output", kBench | kScore, Role::kLocal, {
    {"json", &S::json, "false", "Print a JSON object, with unrounded numbers."},
  });
}

void Table::add_score() {
  add("Scoring", kScore, Role::kLocal, {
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
  });
}

void Table::add_leftovers() {
  add("Accepted from tensorflow/nmt, with no effect", kTrain, Role::kIgnored, {
    {"max_train", &S::max_train, "0"},
    {"time_major", &S::time_major, "true"},
    {"num_embeddings_partitions", &S::num_embeddings_partitions, "0"},
    {"colocate_gradients_with_ops", &S::colocate_gradients_with_ops, "true"},
    {"log_device_placement", &S::log_device_placement, "false"},
    {"scope", &S::scope, ""},
    {"num_inter_threads", &S::num_inter_threads, "0"},
    {"num_intra_threads", &S::num_intra_threads, "0"},
  });
  add("Accepted from tensorflow/nmt, only at the default", kTrain, Role::kUnsupported, {
    {"unit_type", &S::unit_type, "lstm", "Baton has LSTM cells only."},
    {"use_char_encode", &S::use_char_encode, "false", "Baton reads tokens, not bytes."},
    {"language_model", &S::language_model, "false", "Baton trains translation models only."},
    {"num_sampled_softmax", &S::num_sampled_softmax, "0", "Baton computes the full softmax."},
    {"num_workers", &S::num_workers, "1", "One process decodes the whole file."},
    {"jobid", &S::jobid, "0", "One process decodes the whole file."},
  });
}

// clang-format on

}  // namespace

std::span<const Option> all_options() {
  static const Table table;
  return table.options();
}

}  // namespace baton::settings
