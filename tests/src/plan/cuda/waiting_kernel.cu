#include <cuda_runtime.h>

#include <thread>

#include "layers/backend/cuda/driver/status.h"
#include "tests/src/plan/cuda/waiting_kernel.h"

namespace baton::testing {
namespace {

using cuda::check;

/// About ten seconds.
constexpr long long kPatienceCycles = 20'000'000'000;
constexpr int kMostBlocks = 256;

/// In host memory that the card can reach.
struct Signals {
  volatile int started[kMostBlocks];
  volatile int released;
  volatile int gave_up;
};

__global__ void wait_for_release(Signals* signals) {
  const long long start = clock64();
  signals->started[blockIdx.x] = 1;
  __threadfence_system();
  while (signals->released == 0) {
    if (clock64() - start < kPatienceCycles) continue;
    signals->gave_up = 1;
    return;
  }
}

}  // namespace

struct WaitingKernel::State {
  cuda::Owned<Signals*, cudaFreeHost> signals;
  cuda::Owned<cudaStream_t, cudaStreamDestroy> stream;
};

WaitingKernel::WaitingKernel(int multiprocessors) : state_(std::make_unique<State>()) {
  Signals* signals = nullptr;
  check(cudaHostAlloc(&signals, sizeof(Signals), cudaHostAllocMapped), "cudaHostAlloc");
  state_->signals.reset(new (signals) Signals{});
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  state_->stream.reset(stream);

  // A block that takes all shared memory has its multiprocessor to itself.
  int bytes = 0;
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0),
        "cudaDeviceGetAttribute");
  check(cudaFuncSetAttribute(wait_for_release, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "cudaFuncSetAttribute");
  wait_for_release<<<multiprocessors, 1, bytes, stream>>>(signals);
  check(cudaGetLastError(), "a kernel launch");
  for (int block = 0; block < multiprocessors; ++block) {
    while (signals->started[block] == 0 && cudaStreamQuery(stream) == cudaErrorNotReady) {
      std::this_thread::yield();
    }
  }
}

WaitingKernel::~WaitingKernel() {
  release();
}

bool WaitingKernel::release() {
  state_->signals->released = 1;
  return cudaStreamSynchronize(state_->stream.get()) == cudaSuccess &&
         state_->signals->gave_up == 0;
}

}  // namespace baton::testing
