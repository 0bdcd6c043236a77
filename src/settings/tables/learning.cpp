// Options for the network and how it learns.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_presets(Table& table) {
  table.add("Model", kUpdateCommands, Role::kLocal, {
    {"preset", &S::preset, "", "Built-in settings. They beat saved ones.", {},
     {"tutorial", "iwslt15", "gnmt"}},
    {"hparams_path", &S::hparams_path, "",
     "A JSON file of settings, with the flags' names as keys. It beats a preset; flags beat it."},
  });
}

void add_network(Table& table) {
  table.add("Network", kUpdateCommands, Role::kLocal, {
    {"num_layers", &S::num_layers, "2", "The depth of both sides.", kLayers},
  });
  table.add("Network", kUpdateCommands, Role::kShape, {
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
  table.add("Network", kUpdateCommands, Role::kSaved, {
    {"dropout", &S::dropout, "0.2", "The drop probability at each LSTM layer's input.", {0, 0.999}},
    {"init_op", &S::init_op, "uniform", "How weights start.", {},
     {"uniform", "glorot_normal", "glorot_uniform"}},
    {"init_weight", &S::init_weight, "0.1", "The half-width of the uniform range.", {0, 100}},
  });
}

void add_training(Table& table) {
  table.add("Training", kUpdateCommands, Role::kSaved, {
    {"batch_size", &S::batch_size, "128", "Sentences in an update, over all devices together.",
     {1, 1 << 20}},
    {"optimizer", &S::optimizer, "sgd", "The update rule.", {}, {"sgd", "adam"}},
    {"max_gradient_norm", &S::max_gradient_norm, "5.0",
     "Gradients are clipped to this global norm; 0 turns that off.", {0, 1e30}},
    {"random_seed", &S::random_seed, "",
     "Decides initial weights, batch order, dropout and samples. If unset, training draws one.",
     kSeeds},
  });
  table.add("Training", kTrain, Role::kSaved, {
    {"num_train_steps", &S::num_train_steps, "12000", "Updates in all.", kPositive},
    {"learning_rate", &S::learning_rate, "", "By default 1.0 for sgd and 0.001 for adam.",
     {0, 1e30}},
    {"decay_scheme", &S::decay_scheme, "",
     "Halve the rate over the last third in 4 stages, or over the last half in 5 or 10.", {},
     {"", "luong234", "luong5", "luong10"}},
    {"warmup_steps", &S::warmup_steps, "0", "Steps over which the rate grows from a hundredth."},
    {"warmup_scheme", &S::warmup_scheme, "t2t", "The growth is exponential.", {}, {"t2t"}},
  });
}

// clang-format on

}  // namespace baton::settings::tables
