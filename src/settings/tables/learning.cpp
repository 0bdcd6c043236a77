// Options for the network and how it learns.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_presets(Table& table) {
  table.add("Model", kUpdateCommands, Role::kLocal, {
    {"preset", &S::preset, "",
     "Built-in settings. They beat saved ones. own-corpus suits ordinary text of your own.", {},
     {"tutorial", "iwslt15", "gnmt", "own-corpus"}},
    {"hparams_path", &S::hparams_path, "",
     "A JSON file of settings, with the flags' names as keys. It beats a preset; flags beat it. "
     "Of several files, a later one beats an earlier one."},
  });
}

void add_network(Table& table) {
  table.add("Network", kUpdateCommands, Role::kLocal, {
    {"num_layers", &S::num_layers, "2", "The depth of both sides.", kLayers},
    {"pad_units", &S::pad_units, "true",
     "In bf16 and fp16, train a width such as 500 inside the next multiple of 64, which has faster "
     "kernels. The model is the same."},
  });
  table.add("Network", kUpdateCommands, Role::kShape, {
    {"num_encoder_layers", &S::num_encoder_layers, "", "The depth of the encoder alone.", kLayers},
    {"num_decoder_layers", &S::num_decoder_layers, "", "The depth of the decoder alone.", kLayers},
    {"num_units", &S::num_units, "32", "The width of embeddings, cells and attention.", {1, 16384}},
    {"unit_type", &S::unit_type, "lstm", "The recurrent cell.", {},
     {"lstm", "gru", "layer_norm_lstm"}},
    {"encoder_type", &S::encoder_type, "uni",
     "Forward layers, a stack for each direction, or one bidirectional layer below forward ones.",
     {}, {"uni", "bi", "gnmt"}},
    {"join_directions", &S::join_directions, "false",
     "With --encoder_type=bi: each layer reads both directions of the one below."},
    {"residual", &S::residual, "false", "Add skip connections around the upper layers."},
    {"attention", &S::attention, "", "The attention score. By default there is no attention.", {},
     {"", "luong", "scaled_luong", "bahdanau", "normed_bahdanau"}},
    {"attention_heads", &S::attention_heads, "1",
     "Attention splits its units among this many heads.", {1, 64}},
    {"attention_architecture", &S::attention_architecture, "standard",
     "Input feeding, or GNMT's attention on the bottom layer.", {},
     {"standard", "gnmt", "gnmt_v2"}},
    {"output_attention", &S::output_attention, "true",
     "The softmax reads the attention vector, not the top cell (standard architecture)."},
    {"pass_hidden_state", &S::pass_hidden_state, "true",
     "The encoder's final states start the decoder."},
    {"share_vocab", &S::share_vocab, "false",
     "The source vocabulary and embeddings serve both sides."},
    {"tie_embeddings", &S::tie_embeddings, "false",
     "The softmax's weights are the target embeddings, and with --share_vocab the source's too."},
    {"forget_bias", &S::forget_bias, "1.0", "A constant added to the forget gate.", {-100, 100}},
  });
  table.add("Network", kUpdateCommands, Role::kSaved, {
    {"dropout", &S::dropout, "0.2", "The drop probability at each layer's input.", {0, 0.999}},
    {"recurrent_dropout", &S::recurrent_dropout, "0",
     "The same for the state that a layer reads back, with one mask for each sentence.", {0, 0.999}},
    {"output_dropout", &S::output_dropout, "0", "The drop probability at the softmax's input.",
     {0, 0.999}},
    {"word_dropout", &S::word_dropout, "0",
     "The probability that a source or target word is read as zeros.", {0, 0.999}},
    {"init_op", &S::init_op, "uniform", "How weights start.", {},
     {"uniform", "glorot_normal", "glorot_uniform"}},
    {"init_weight", &S::init_weight, "0.1", "The half-width of the uniform range.", {0, 100}},
  });
}

void add_training(Table& table) {
  table.add("Training", kUpdateCommands, Role::kSaved, {
    {"batch_size", &S::batch_size, "128", "Sentences in an update, over all devices together.",
     {1, 1 << 20}},
    {"optimizer", &S::optimizer, "sgd", "The update rule. adamw is adam with a --weight_decay.", {},
     {"sgd", "adam", "adamw"}},
    {"weight_decay", &S::weight_decay, "",
     "Each update shrinks all weights by this times the rate. By default 0.01 for adamw, else 0.",
     {0, 1000}},
    {"adam_beta1", &S::adam_beta1, "0.9", "The decay of Adam's first moment.", {0, 0.999999}},
    {"adam_beta2", &S::adam_beta2, "0.999", "The decay of Adam's second moment.", {0, 0.999999}},
    {"adam_epsilon", &S::adam_epsilon, "1e-8", "Added to the root of that.", {1e-30, 1}},
    {"loss_per", &S::loss_per, "sentence", "What the summed loss of a batch is divided by.", {},
     {"sentence", "token"}},
    {"label_smoothing", &S::label_smoothing, "0",
     "The share of each label that is spread over the whole vocabulary.", {0, 0.999}},
    {"consistency_weight", &S::consistency_weight, "0",
     "Run each sentence twice, and penalise the divergence between the passes (R-Drop). Try 5.",
     {0, 1000}},
    {"moving_average", &S::moving_average, "0",
     "Evaluate and translate with an average of the weights that has this decay, such as 0.999.",
     {0, 0.999999}},
    {"max_gradient_norm", &S::max_gradient_norm, "5.0",
     "Gradients are clipped to this global norm; 0 turns that off.", {0, 1e30}},
    {"random_seed", &S::random_seed, "",
     "Decides initial weights, batch order, dropout and samples. If unset, training draws one.",
     kSeeds},
  });
  table.add("Training", kTrain, Role::kSaved, {
    {"num_train_steps", &S::num_train_steps, "12000", "Updates in all.", kPositive},
    {"learning_rate", &S::learning_rate, "",
     "By default 1.0 for sgd, and otherwise 0.001. --init_from takes a tenth of the model's.",
     {0, 1e30}},
    {"decay_scheme", &S::decay_scheme, "",
     "How the rate falls. The luong schemes halve it 4 times in the last third, or 5 or 10 times "
     "in the last half.", {},
     {"", "luong234", "luong5", "luong10", "inverse_sqrt", "cosine", "plateau"}},
    {"min_learning_rate", &S::min_learning_rate, "0", "Decay ends at this rate.", {0, 1e30}},
    {"warmup_steps", &S::warmup_steps, "0", "Steps over which the rate grows."},
    {"warmup_scheme", &S::warmup_scheme, "t2t",
     "It grows exponentially from a hundredth, or linearly from zero.", {}, {"t2t", "linear"}},
    {"dev_metric", &S::dev_metric, "ppl",
     "What plateau and --early_stopping check: at each checkpoint, or at each scoring.", {},
     {"ppl", "bleu"}},
    {"plateau_patience", &S::plateau_patience, "2",
     "Checks without a new best after which plateau cuts the rate.", kPositive},
    {"plateau_factor", &S::plateau_factor, "0.5", "A cut multiplies the rate by this.", {0.001, 1}},
    {"early_stopping", &S::early_stopping, "0",
     "Checks without a new best after which training ends; 0 is never."},
  });
  table.add("Training", kTrain, Role::kPath, {
    {"init_from", &S::init_from, "",
     "Fine-tune: a new run takes the weights, vocabularies and settings of this model or "
     "checkpoint, at a tenth of its learning rate."},
  });
  table.add("Training", kTrain, Role::kLocal, {
    {"init_weights_only", &S::init_weights_only, "false",
     "With --init_from: inherit no training or search settings, and do not score step 0."},
  });
  table.add("Averaging", kAverage, Role::kLocal, {
    {"model", &S::model, "", "The model folder whose checkpoints are averaged."},
    {"last", &S::last, "0", "Only this many of its newest; 0 is all."},
    {"ckpt", &S::ckpts, "", "In place of --model: a checkpoint. Repeat it for each.", {}, {}, true},
    {"output", &S::output, "", "The new model folder."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
