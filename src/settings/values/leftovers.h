#pragma once

#include <string>

namespace baton::settings {

/// The values of the options in tables/leftovers.cpp.
struct LeftoverSettings {
  std::string scope;
  int max_train{}, num_embeddings_partitions{}, num_sampled_softmax{}, num_inter_threads{},
      num_intra_threads{}, jobid{}, num_workers{};
  bool use_char_encode{}, time_major{}, language_model{}, colocate_gradients_with_ops{},
      log_device_placement{};
};

}  // namespace baton::settings
