// Options for plans, the planner and benchmarks.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_parallelism(Table& table) {
  table.add("Parallelism", kUpdateCommands, Role::kLocal, {
    {"ranks", &S::ranks, "", "Devices on offer. Ranks beyond the number of GPUs share them.",
     kRanks},
    {"strategy", &S::strategy, "auto",
     "auto takes the fastest plan, perhaps on fewer ranks. The others take the best of their kind.",
     {}, {"single", "data", "pipeline", "hybrid", "auto"}},
    {"micro_batches", &S::micro_batches, "0",
     "Parts of a batch; 0 picks a number. On one rank, this is gradient accumulation.", {0, 4096}},
    {"time_slices", &S::time_slices, "0",
     "Parts of a sequence, so that one rank's layer starts before another's has ended; 0 picks a "
     "number.",
     {0, 256}},
    {"softmax_shards", &S::softmax_shards, "0",
     "Parts of the target vocabulary, whose softmax ranks share; 0 picks a number.", {0, 64}},
    {"schedule", &S::schedule, "auto", "The order of a pipeline's passes.", {},
     {"gpipe", "1f1b", "deferred", "auto"}},
    {"gradient_exchange", &S::gradient_exchange, "fp32",
     "The precision in which replicas sum their gradients. half changes the rounding, and auto "
     "allows that where it is faster.", {}, {"fp32", "half", "auto"}},
    {"sharded_update", &S::sharded_update, "",
     "Each replica updates its own share of the weights. By default the planner decides."},
    {"plan", &S::plan, "", "Run the plan in this file, such as the plan.json of an earlier run."},
    {"communicator", &S::communicator, "auto",
     "auto is NCCL for GPUs and Gloo for the CPU. With local, ranks are threads.", {},
     {"auto", "nccl", "gloo", "local"}},
    {"rendezvous", &S::rendezvous, "", "HOST:PORT of rank 0, under mpirun or srun."},
    {"stall_timeout", &S::stall_timeout, "300",
     "Seconds without progress after which a rank ends the job.", {0.1, 1e7}},
  });
  table.add("Planning", kUpdateCommands, Role::kLocal, {
    {"profile", &S::profile, "", "Take the timings from this file instead of measuring them."},
    {"profile_cache", &S::profile_cache, "use",
     "What to do with the timings that are kept in the user's cache folder.", {},
     {"use", "refresh", "off"}},
    {"trial_runs", &S::trial_runs, "true", "Run the plans that are too close to tell apart."},
  });
  table.add("Planning", kPlanCommands, Role::kLocal, {
    {"save_profile", &S::save_profile, "", "Write the timings to this file, for --profile."},
  });
  table.add("Planning", kPlan, Role::kLocal, {
    {"cluster", &S::cluster, "",
     "Predict for hardware that is not here: a file, or a name such as 8xa100-nvlink or "
     "4x1xv100-10gbe."},
  });
  table.add("Planning", kCompare, Role::kLocal, {
    {"more_plans", &S::more_plans, "0", "Also run this many of the next most promising plans.",
     {0, 1000}},
  });
  table.add("Emulating a cluster", kUpdateCommands, Role::kLocal, {
    {"gpu_partitions", &S::gpu_partitions, "0",
     "Cut one GPU into this many parts, one for each rank.", {0, 64}},
    {"link_latency_us", &S::link_latency_us, "0",
     "The latency of the local communicator, in microseconds.", {0, 1e7}},
    {"link_gb_per_s", &S::link_gb_per_s, "0",
     "The bandwidth of the local communicator, in gigabytes a second; 0 is no limit.", {0, 1e6}},
  });
}

void add_bench(Table& table) {
  table.add("Random batches", kBench | kPlanCommands, Role::kLocal, {
    {"src_vocab_size", &S::src_vocab_size, "7709", "Source words.", kVocabulary},
    {"tgt_vocab_size", &S::tgt_vocab_size, "17191", "Target words.", kVocabulary},
    {"src_len", &S::src_len, "24", "Words in each source.", kLength},
    {"tgt_len", &S::tgt_len, "22", "Decoder positions for each target: its words and </s>.",
     {2, kLength.highest}},
  });
  table.add("Timing", kBench | kCompare, Role::kLocal, {
    {"rounds", &S::rounds, "5", "Timed rounds, of which the median counts.", kLength},
    {"steps_per_round", &S::steps_per_round, "",
     "By default bench takes 20 on a GPU and 1 on the CPU, and compare what fills a moment.",
     kLength},
  });
  table.add("Output", kBench | kScore | kPlanCommands, Role::kLocal, {
    {"json", &S::json, "false", "Print a JSON object, with unrounded numbers."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
