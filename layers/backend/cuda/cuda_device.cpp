#include <fmt/core.h>

#include <cstdlib>

#include "layers/backend/cuda/driver/context.h"
#include "layers/backend/cuda/cuda_stream.h"
#include "layers/backend/devices.h"

namespace baton {
namespace cuda {
namespace {

/// Kernels keep up to this much shared memory for their fixed arrays.
constexpr std::size_t kStaticSharedBytes = 1024;

class CudaDevice final : public Device {
 public:
  CudaDevice(std::unique_ptr<CudaContext> context, LstmKernels lstm)
      : context_(std::move(context)), lstm_(lstm) {
    const CudaContext::Scope scope(*context_);
    cudaDeviceProp card{};
    check(cudaGetDeviceProperties(&card, context_->ordinal()), "cudaGetDeviceProperties");
    card_ = {.architecture = compiled_architecture(),
             .multiprocessors = context_->multiprocessors(),
             .shared_bytes = card.sharedMemPerBlockOptin - kStaticSharedBytes};
    card_.hopper = card.major == 9 && card_.architecture == 90;
    info_ = {.kind = DeviceKind::kCuda,
             .name = card.name,
             .ordinal = context_->ordinal(),
             .cores = card_.multiprocessors,
             .memory_bytes = card.totalGlobalMem,
             .compute_capability = 10 * card.major + card.minor,
             .native_code = card_.architecture / 10 == card.major,
             .asynchronous = true,
             .partition = context_->is_partition()};
    if (info_.partition) {
      info_.name += fmt::format(" ({} of {} SMs)", info_.cores, card.multiProcessorCount);
    }
    // Before Volta there are no tensor cores, and 16 bits gain nothing.
    if (card.major >= 8) info_.working_types = {DType::kBF16, DType::kF16, DType::kF32};
    if (card.major == 7) info_.working_types = {DType::kF16, DType::kF32};
    if (card.major < 7) info_.working_types = {DType::kF32, DType::kF16};
  }

  const DeviceInfo& info() const override { return info_; }
  void bind() override { context_->bind(); }

  std::unique_ptr<Stream> make_stream(Priority priority) override {
    const CudaContext::Scope scope(*context_);
    return std::make_unique<CudaStream>(card_, priority, blas_, lstm_);
  }

  std::unique_ptr<Event> make_event(bool timed) override {
    const CudaContext::Scope scope(*context_);
    return cuda::make_event(timed);
  }

  Buffer allocate_host(std::size_t bytes) override {
    const CudaContext::Scope scope(*context_);
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, std::max<std::size_t>(bytes, 1), cudaHostAllocPortable),
          "cudaHostAlloc");
    return {static_cast<std::byte*>(memory), Destroyer<cudaFreeHost>()};
  }

  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    const CudaContext::Scope scope(*context_);
    if (!sizer_) sizer_ = std::make_unique<CudaStream>(card_, Priority::kLow, blas_, lstm_);
    return sizer_->lstm_reserve_bytes(shape);
  }

 private:
  std::byte* acquire(std::size_t bytes) override {
    const CudaContext::Scope scope(*context_);
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, std::max<std::size_t>(bytes, 1));
    if (status == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());
      return nullptr;
    }
    check(status, "cudaMalloc");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) override { Destroyer<cudaFree>()(memory); }

  std::unique_ptr<CudaContext> context_;
  LstmKernels lstm_;
  Queue card_;
  DeviceInfo info_;
  Blas blas_;
  std::unique_ptr<CudaStream> sizer_;  // Runs nothing; it knows which kernels a layer would get.
};

}  // namespace
}  // namespace cuda

// Streams share the card's hardware queues, of which there are eight unless more are asked for.
void ask_for_gpu_queues() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread of Baton's reads the environment.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
}

GpuCensus find_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {count, ""};
  static_cast<void>(cudaGetLastError());
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return {0, "no NVIDIA driver is installed"};
  }
  return {0, cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status)};
}

std::unique_ptr<Device> make_gpu_device(const GpuOptions& options) {
  return std::make_unique<cuda::CudaDevice>(std::make_unique<cuda::CudaContext>(options.ordinal),
                                            options.lstm);
}

std::vector<std::unique_ptr<Device>> make_gpu_partitions(const GpuOptions& options, int parts,
                                                         int count) {
  std::vector<std::unique_ptr<Device>> devices;
  for (auto& context : cuda::CudaContext::split(options.ordinal, parts, count)) {
    devices.push_back(std::make_unique<cuda::CudaDevice>(std::move(context), options.lstm));
  }
  return devices;
}

}  // namespace baton
