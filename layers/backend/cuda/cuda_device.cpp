#include <cudnn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "layers/backend/cuda/cuda_stream.h"
#include "layers/backend/cuda/driver/context.h"
#include "layers/backend/devices.h"
#include "layers/backend/gpu/driver_versions.h"

namespace baton {
namespace cuda {
namespace {

std::string uuid_of(const cudaDeviceProp& card) {
  std::string text;
  for (const char byte : card.uuid.bytes)
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

void enable_peer_access(int ordinal) {
  for (int peer = 0; peer < find_gpus().count; ++peer) {
    if (!has_peer_access(ordinal, peer)) continue;
    const cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);
    if (status != cudaErrorPeerAccessAlreadyEnabled) check(status, "cudaDeviceEnablePeerAccess");
    static_cast<void>(cudaGetLastError());
  }
}

class CudaDevice final : public Device {
 public:
  CudaDevice(std::unique_ptr<CudaContext> context, const GpuOptions& options)
      : context_(std::move(context)), lstm_(options.lstm) {
    const CudaContext::Scope scope(*context_);
    cudaDeviceProp card{};
    check(cudaGetDeviceProperties(&card, context_->ordinal()), "cudaGetDeviceProperties");
    const int architecture = compiled_architecture();
    const int capability = 10 * card.major + card.minor;
    card_ = gpu::restricted({.architecture = architecture,
                             .multiprocessors = context_->multiprocessors(),
                             .shared_bytes = card.sharedMemPerBlockOptin - gpu::kStaticSharedBytes,
                             .hopper = card.major == 9 && architecture == 90},
                            options);
    info_ = {.kind = DeviceKind::kCuda,
             .name = card.name,
             .ordinal = context_->ordinal(),
             .cores = context_->multiprocessors(),
             .memory_bytes = card.totalGlobalMem,
             .compute_capability = capability,
             .native_code = architecture / 10 == card.major,
             .asynchronous = true,
             .working_types = gpu::working_types(capability, options),
             .partition = context_->is_partition(),
             .uuid = uuid_of(card),
             .nccl_cores = options.nccl_multiprocessors,
             .separate_gates = options.lstm != LstmKernels::kCudnn};
    if (info_.partition) {
      info_.name += fmt::format(" ({} of {} SMs)", info_.cores, card.multiProcessorCount);
    }
    if (options.limits) info_.name += " within the limits of a " + options.limits->name;
    if (options.peer_access && !info_.partition) enable_peer_access(info_.ordinal);
  }

  const DeviceInfo& info() const override { return info_; }
  void bind() override { context_->bind(); }

  std::unique_ptr<Stream> make_stream(Priority priority) override {
    const CudaContext::Scope scope(*context_);
    return std::make_unique<CudaStream>(card_, priority, blas_, lstm_, record_);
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
    if (!sizer_)
      sizer_ = std::make_unique<CudaStream>(card_, Priority::kLow, blas_, lstm_, record_);
    return sizer_->lstm_reserve_bytes(shape);
  }

  std::size_t free_bytes() const override {
    const CudaContext::Scope scope(*context_);
    std::size_t free = 0;
    std::size_t total = 0;
    if (cudaMemGetInfo(&free, &total) == cudaSuccess) return free;
    static_cast<void>(cudaGetLastError());
    return Device::free_bytes();
  }

  std::unique_ptr<Device> make_leftover() override {
    std::unique_ptr<CudaContext> context = context_->make_leftover();
    if (!context) return nullptr;
    return std::make_unique<CudaDevice>(std::move(context), GpuOptions{.ordinal = info_.ordinal});
  }

  gpu::KernelRecord* kernel_record() override { return &record_; }
  void use_lstm_kernels(LstmKernels kernels) override { lstm_ = kernels; }
  void share_gemm_kernels(bool share) override { blas_.share_kernels(share); }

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
  gpu::Limits card_;
  gpu::KernelRecord record_;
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
  if (status == cudaErrorInsufficientDriver && driver / 1000 < CUDART_VERSION / 1000) {
    return {0, gpu::explain_old_driver(driver, CUDART_VERSION)};
  }
  return {0, cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status)};
}

GpuLibraries find_gpu_libraries() {
  int driver = 0;
  const bool has_driver = cudaDriverGetVersion(&driver) == cudaSuccess && driver > 0;
  const auto library_version = [](auto query) {
    int major = 0;
    int minor = 0;
    const bool known = query(MAJOR_VERSION, &major) == 0 && query(MINOR_VERSION, &minor) == 0;
    return known ? fmt::format("{}.{}", major, minor) : "";
  };
  return {.driver = has_driver ? gpu::cuda_version_text(driver) : "",
          .runtime = gpu::cuda_version_text(CUDART_VERSION),
          .cublas = library_version(cublasGetProperty),
          .cudnn = library_version(cudnnGetProperty)};
}

bool has_peer_access(int from_ordinal, int to_ordinal) {
  int possible = 0;
  if (from_ordinal == to_ordinal) return false;
  cuda::check(cudaDeviceCanAccessPeer(&possible, from_ordinal, to_ordinal),
              "cudaDeviceCanAccessPeer");
  return possible != 0;
}

std::unique_ptr<Device> make_gpu_device(const GpuOptions& options) {
  return std::make_unique<cuda::CudaDevice>(std::make_unique<cuda::CudaContext>(options.ordinal),
                                            options);
}

std::vector<std::unique_ptr<Device>> make_gpu_partitions(const GpuOptions& options, int parts,
                                                         int count) {
  std::vector<std::unique_ptr<Device>> devices;
  for (auto& context : cuda::CudaContext::split(options.ordinal, parts, count)) {
    devices.push_back(std::make_unique<cuda::CudaDevice>(std::move(context), options));
  }
  return devices;
}

}  // namespace baton
