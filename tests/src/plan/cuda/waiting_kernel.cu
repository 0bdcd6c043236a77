#include <cuda_runtime.h>

#include <thread>
#include <vector>

#include "layers/backend/cuda/driver/status.h"
#include "tests/src/plan/cuda/waiting_kernel.h"

namespace baton::testing {
namespace {

using cuda::check;

/// About ten seconds.
constexpr long long kPatienceCycles = 20'000'000'000;
constexpr int kMostBlocks = 256;
/// Each block has a flag in a cache line of its own.
constexpr int kFlagStride = 32;
constexpr std::size_t kFlagBytes = kMostBlocks * kFlagStride * sizeof(int);

/// In host memory that the card can reach.
struct Signals {
  volatile int started[kMostBlocks];
  volatile int gave_up;
};

/// Like NCCL over NVLink, it polls the card's own memory. Polling the host's would hold up every
/// other kernel's accesses.
__global__ void wait_for_release(Signals* signals, const volatile int* released) {
  const long long start = clock64();
  signals->started[blockIdx.x] = 1;
  __threadfence_system();
  while (released[blockIdx.x * kFlagStride] == 0) {
    if (clock64() - start < kPatienceCycles) continue;
    signals->gave_up = 1;
    return;
  }
}

}  // namespace

struct WaitingKernel::State {
  cuda::Owned<Signals*, cudaFreeHost> signals;
  cuda::Owned<int*, cudaFree> released;
  cuda::Owned<cudaStream_t, cudaStreamDestroy> stream;
};

WaitingKernel::WaitingKernel(int multiprocessors) : state_(std::make_unique<State>()) {
  Signals* signals = nullptr;
  check(cudaHostAlloc(&signals, sizeof(Signals), cudaHostAllocMapped), "cudaHostAlloc");
  state_->signals.reset(new (signals) Signals{});
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  state_->stream.reset(stream);
  int* released = nullptr;
  check(cudaMalloc(&released, kFlagBytes), "cudaMalloc");
  state_->released.reset(released);
  check(cudaMemsetAsync(released, 0, kFlagBytes, stream), "cudaMemsetAsync");

  // A block that takes all shared memory has its multiprocessor to itself.
  int bytes = 0;
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0),
        "cudaDeviceGetAttribute");
  check(cudaFuncSetAttribute(wait_for_release, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "cudaFuncSetAttribute");
  wait_for_release<<<multiprocessors, 1, bytes, stream>>>(signals, released);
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
  // The default stream does not wait for the kernel's.
  const std::vector<char> ones(kFlagBytes, 1);
  return cudaMemcpy(state_->released.get(), ones.data(), kFlagBytes, cudaMemcpyHostToDevice) ==
             cudaSuccess &&
         cudaStreamSynchronize(state_->stream.get()) == cudaSuccess &&
         state_->signals->gave_up == 0;
}

}  // namespace baton::testing
