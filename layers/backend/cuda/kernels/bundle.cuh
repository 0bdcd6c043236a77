#pragma once

// Several small operations in one launch. Each would otherwise cost a few microseconds of its own.

#include "layers/backend/cuda/kernels/device_math.cuh"

// Lets a kernel take references into an argument without copying it to local memory.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define BATON_IN_PLACE
#else
#define BATON_IN_PLACE __grid_constant__
#endif

namespace baton::cuda {

/// A kernel's argument: up to kMost jobs, each with a run of the grid's blocks.
template <typename Job, int kMost>
struct Bundle {
  unsigned starts[kMost] = {};
  unsigned blocks = 0;
  int count = 0;
  Job jobs[kMost];

  bool full() const { return count == kMost; }

  void add(const Job& job, unsigned its_blocks) {
    starts[count] = blocks;
    jobs[count++] = job;
    blocks += its_blocks;
  }

  /// This block's job. `block` becomes its number within that job.
  BATON_DEVICE const Job& own(unsigned& block) const {
    int index = 0;
#pragma unroll
    for (int i = 1; i < kMost; ++i) index += i < count && starts[i] <= blockIdx.x;
    block = blockIdx.x - starts[index];
    return jobs[index];
  }
};

}  // namespace baton::cuda
