#pragma once

#include <optional>
#include <string>

namespace baton::settings {

/// The values of the options in tables/parallelism.cpp.
struct ParallelismSettings {
  std::optional<int> ranks;
  int micro_batches{}, time_slices{}, softmax_shards{}, gpu_partitions{};
  std::string strategy, schedule, plan, gradient_exchange, communicator, rendezvous;
  bool sharded_update{};
  double link_latency_us{}, link_gb_per_s{}, stall_timeout{};

  // The planner.
  std::string cluster, profile, save_profile, profile_cache;
  bool trial_runs{};
  int more_plans{};

  // `baton bench`, `baton plan` and `baton compare`.
  int src_vocab_size{}, tgt_vocab_size{}, src_len{}, tgt_len{}, rounds{};
  std::optional<int> steps_per_round;
  bool json{};
};

}  // namespace baton::settings
