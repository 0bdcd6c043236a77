#pragma once

// How the blocks of one kernel add their shares up in a fixed order: each leaves its own in memory,
// and the last to finish sums them.

#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/kernels.h"

namespace baton::cuda {

/// What `Queue::scratch` holds. Kernels leave the counters at zero.
struct Scratch {
  static constexpr int kMostBlocks = 528;
  static constexpr int kColumns = 256;

  unsigned finished[kMostBlocks];
  union {
    double totals[kMostBlocks];
    float columns[kMostBlocks][kColumns];
  };
};
static_assert(sizeof(Scratch) <= kScratchBytes);

/// Whether this block is the last of `count` to get here, so that it sees what the others have
/// written. The counter is back at zero afterwards.
BATON_DEVICE bool finishes_last(unsigned* counter, unsigned count) {
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(counter, count - 1) == count - 1;
    __threadfence();
  }
  return __syncthreads_or(last);
}

}  // namespace baton::cuda
