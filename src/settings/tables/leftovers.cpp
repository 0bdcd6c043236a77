// Flags of tensorflow/nmt that Baton only checks.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_leftovers(Table& table) {
  table.add("Accepted from tensorflow/nmt, with no effect", kTrain, Role::kIgnored, {
    {"max_train", &S::max_train, "0"},
    {"time_major", &S::time_major, "true"},
    {"num_embeddings_partitions", &S::num_embeddings_partitions, "0"},
    {"colocate_gradients_with_ops", &S::colocate_gradients_with_ops, "true"},
    {"log_device_placement", &S::log_device_placement, "false"},
    {"scope", &S::scope, ""},
    {"num_inter_threads", &S::num_inter_threads, "0"},
    {"num_intra_threads", &S::num_intra_threads, "0"},
  });
  table.add("Accepted from tensorflow/nmt, only at the default", kTrain, Role::kUnsupported, {
    {"use_char_encode", &S::use_char_encode, "false", "Baton reads tokens, not bytes."},
    {"language_model", &S::language_model, "false", "Baton trains translation models only."},
    {"num_sampled_softmax", &S::num_sampled_softmax, "0", "Baton computes the full softmax."},
    {"num_workers", &S::num_workers, "1", "One process decodes the whole file."},
    {"jobid", &S::jobid, "0", "One process decodes the whole file."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
