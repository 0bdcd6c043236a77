#pragma once

#include <cstddef>
#include <vector>

#include "layers/backend/devices.h"

/// What a GPU can run, and which kernel it takes for each piece of work. Nothing in this folder
/// needs CUDA, so every build tests it, and the planner's model of a card shares it.
namespace baton::gpu {

/// All that the choice of a kernel knows about a card.
struct Limits {
  int architecture = 0;  ///< What the kernels were compiled for, such as 90.
  int multiprocessors = 0;
  std::size_t shared_bytes = 0;  ///< The most dynamic shared memory that one block may have.
  bool hopper = false;           ///< The kernels in cuda/hopper/, which need sm_90a, can run.
  int nccl_multiprocessors = 0;  ///< Cooperative kernels leave this many free.
  bool tf32 = false;             ///< As in GpuOptions.

  /// For a kernel whose blocks wait for each other, and so must all be resident at once.
  int cooperative_multiprocessors() const {
    return multiprocessors > nccl_multiprocessors ? multiprocessors - nccl_multiprocessors : 0;
  }
  /// Whether `mma.sync` in its m16n8k16 shape, `ldmatrix` and `cp.async` can multiply this type.
  bool has_mma(DType type) const { return architecture >= 80 && size_of(type) == 2; }
};

/// Kernels keep up to this much shared memory for their fixed arrays.
inline constexpr std::size_t kStaticSharedBytes = 1024;

/// Of a card of this compute capability, with native code for it.
Limits limits_of(int compute_capability, int multiprocessors);

/// What is left of a card's limits under --gpu_limits and --nccl_multiprocessors.
Limits restricted(Limits card, const GpuOptions& options);

/// The types that a card of this compute capability trains in, the fastest first. Under
/// --gpu_limits they are those that both cards have, in the order of the other card.
std::vector<DType> working_types(int compute_capability, const GpuOptions& options);

/// Whether its tensor cores take TF32, and under --gpu_limits the other card's too.
bool has_tf32(int compute_capability, const GpuOptions& options);

}  // namespace baton::gpu
