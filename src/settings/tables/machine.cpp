// Options for devices.

#include "parallel/planner/hardware/card.h"
#include "src/settings/tables/table.h"

namespace baton::settings::tables {
namespace {

std::vector<std::string_view> card_choices() {
  std::vector<std::string_view> keys{""};
  for (const parallel::KnownCard& known : parallel::known_cards()) keys.push_back(known.key);
  return keys;
}

}  // namespace

// clang-format off

void add_machine(Table& table) {
  table.add("Device", kModelCommands, Role::kLocal, {
    {"device", &S::device, "auto", "auto takes a GPU if there is one.", {},
     {"auto", "cpu", "cuda"}},
    {"precision", &S::precision, "",
     "By default bf16 or fp16 on a GPU, and fp32 on the CPU. tf32 is fp32 with its matrix products "
     "on tensor cores, from Ampere on.", {}, {"fp32", "bf16", "fp16", "tf32"}},
    {"threads", &S::threads, "0", "CPU threads for each rank; 0 shares out the cores.", {0, 1024}},
    {"num_gpus", &S::num_gpus, "", "GPUs on offer, by default one; 0 means the CPU.", {0, 4096}},
    {"lstm_kernels", &S::lstm_kernels, "auto",
     "What runs LSTM layers on a GPU. mixed trains those that no fused kernel fits with cuDNN, and "
     "auto times baton and mixed, and takes the faster.", {}, {"auto", "cudnn", "baton", "mixed"}},
    {"gpu_limits", &S::gpu_limits, "",
     "Use only the kernels, types and shared memory that this other card has.", {}, card_choices()},
    {"memory_limit_mb", &S::memory_limit_mb, "0",
     "The most device memory that a rank may take, in MiB; 0 is all."},
  });
  table.add("Device", kUpdateCommands, Role::kLocal, {
    {"cuda_graphs", &S::cuda_graphs, "true", "Replay whole updates as CUDA graphs."},
    {"nccl_multiprocessors", &S::nccl_multiprocessors, "0",
     "Keep NCCL to this many multiprocessors, and cooperative kernels off them; 0 sets no budget.",
     {0, 64}},
    {"peer_access", &S::peer_access, "false",
     "With --communicator=local, copy directly between the cards that allow it."},
    {"close_unused_links", &S::close_unused_links, "false",
     "After planning, give back the memory of NCCL's links, and open only those of the plan again."},
  });
  table.add("What to check", kDoctor, Role::kLocal, {
    {"device", &S::device, "auto", "auto checks every GPU, or else the CPU. With cuda, no GPU is a failure.", {},
     {"auto", "cpu", "cuda"}},
    {"ranks", &S::ranks, "", "Ranks to check together. By default one for each GPU, or two on the CPU.", {1, 256}},
    {"threads", &S::threads, "0", "CPU threads; 0 takes every core.", {0, 1024}},
    {"lstm_kernels", &S::lstm_kernels, "baton", "What runs LSTM layers on a GPU. auto checks baton.",
     {}, {"auto", "cudnn", "baton", "mixed"}},
    {"gpu_limits", &S::gpu_limits, "", "Check the kernels and types of this other card.", {},
     card_choices()},
    {"rendezvous", &S::rendezvous, "", "HOST:PORT of rank 0, under mpirun or srun."},
    {"stall_timeout", &S::stall_timeout, "60", "Seconds after which a link counts as silent.",
     {0.1, 1e7}},
    {"json", &S::json, "false", "Print a JSON object, to attach to a report."},
  });
}

// clang-format on

}  // namespace baton::settings::tables
