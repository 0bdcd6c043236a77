// Options for devices.

#include "src/settings/tables/table.h"

namespace baton::settings::tables {

// clang-format off

void add_machine(Table& table) {
  table.add("Device", kModelCommands, Role::kLocal, {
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
  table.add("Device", kUpdateCommands, Role::kLocal, {
    {"cuda_graphs", &S::cuda_graphs, "true", "Replay whole updates as CUDA graphs."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
