#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "layers/backend/ops.h"

namespace baton {

namespace fused {
struct Any;
}
namespace gpu {
class KernelRecord;
}

class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Owns a block of memory, aligned to kAlignment. It must not outlive its device.
using Buffer = std::unique_ptr<std::byte[], std::function<void(std::byte*)>>;

inline constexpr std::size_t kAlignment = 256;

/// A point in a stream. It is recorded on streams of the device that made it; any may wait for it.
class Event {
 public:
  virtual ~Event() = default;
  /// Whether the stream has passed the point. True if the event was never recorded.
  virtual bool reached() const = 0;
  virtual void synchronize() const = 0;
  /// For timed events that have both been reached.
  virtual double seconds_since(const Event& earlier) const = 0;
};

/// Recorded work, which can be launched again and again.
class Graph {
 public:
  virtual ~Graph() = default;
};

/// A queue of work that runs in order. On a GPU, calls return before the work is done; on the CPU
/// they do it at once. One thread uses a stream at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  void run(const op::Any& operation) {
    op::check(operation);
    execute(operation);
  }

  /// The same for each of several operations, which a GPU may give one launch. None may touch what
  /// another writes, except that several `op::Total` may add to the same sum.
  void run_together(std::span<const op::Any> operations) {
    for (const op::Any& operation : operations) op::check(operation);
    execute_together(operations);
  }

  /// Runs a stretch of work in one go (see fused.h), if this device has a kernel for its sizes.
  /// Otherwise it does nothing and returns false, and the caller runs ordinary operations.
  virtual bool run_fused(const fused::Any& /*work*/) { return false; }

  /// Copies between any two of host memory and the memory of this process's devices. Host memory
  /// must stay in place until the stream has passed the copy.
  virtual void copy_bytes(const void* from, void* to, std::size_t bytes) = 0;

  virtual void record(Event& event) = 0;
  /// Later work waits for the event's most recent recording.
  virtual void wait(const Event& event) = 0;
  virtual void synchronize() = 0;

  /// Records, without running it, what `work` puts on this stream and on streams that it forks
  /// and joins through events. Only on devices that are `asynchronous`.
  virtual std::unique_ptr<Graph> capture(const std::function<void()>& work);
  virtual void launch(const Graph& graph);

  /// The cudaStream_t, for NCCL. Null on the CPU.
  virtual void* native() const { return nullptr; }

 private:
  virtual void execute(const op::Any& operation) = 0;
  virtual void execute_together(std::span<const op::Any> operations) {
    for (const op::Any& operation : operations) execute(operation);
  }
};

enum class DeviceKind : std::uint8_t { kCpu, kCuda };

struct DeviceInfo {
  DeviceKind kind = DeviceKind::kCpu;
  std::string name;
  int ordinal = 0;  ///< CUDA's number for the card.
  int cores = 0;    ///< Threads, or multiprocessors.
  std::size_t memory_bytes = 0;
  int compute_capability = 0;  ///< Such as 90. Zero on the CPU.
  bool native_code = true;     ///< False if the driver had to compile the kernels for this card.
  /// Streams run beside the host and each other, and can capture graphs.
  bool asynchronous = false;
  std::vector<DType> working_types;  ///< The default comes first.
  bool partition = false;            ///< It is a share of a card's multiprocessors.
  /// Tells cards apart, whatever numbers CUDA_VISIBLE_DEVICES gives them. Empty on the CPU.
  std::string uuid;
  int nccl_cores = 0;  ///< Multiprocessors set aside for NCCL. Zero if there is no such budget.
  bool separate_gates = false;  ///< It takes `op::LstmSequence::gates`.
};

struct LstmShape {
  std::int64_t time = 0;
  std::int64_t batch = 0;
  std::int64_t inputs = 0;
  std::int64_t units = 0;
  DType type = DType::kF32;
  bool training = false;
  bool separate_gates = false;
};

/// Which kernels run whole LSTM layers on a GPU.
enum class LstmKernels : std::uint8_t {
  kAuto,  ///< kBaton, until a trial has chosen between that and kMixed.
  kCudnn,
  kBaton,
  kMixed,  ///< Baton's, but cuDNN trains the layers that no fused kernel fits.
};

enum class Priority : std::uint8_t { kLow, kHigh };

/// One processor and its memory.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  /// A thread calls this before it first uses the device or its streams.
  virtual void bind() = 0;

  virtual std::unique_ptr<Stream> make_stream(Priority priority) = 0;
  virtual std::unique_ptr<Event> make_event(bool timed) = 0;

  /// Uninitialised device memory. Throws OutOfMemory, with the sizes.
  Buffer allocate(std::size_t bytes);
  /// Host memory that `Stream::copy_bytes` reaches without making the host wait.
  virtual Buffer allocate_host(std::size_t bytes);

  /// `allocate` refuses to hold more than this at once. Zero means no limit but the device's.
  void limit_memory(std::size_t bytes) { limit_ = bytes; }
  std::size_t allocated_bytes() const { return allocated_; }
  std::size_t peak_bytes() const { return peak_; }
  /// What neither this process nor any other holds at this moment, if the device can tell.
  virtual std::size_t free_bytes() const { return info().memory_bytes - allocated_; }

  /// The families of kernels that this device's streams have chosen. Null if it has no choice.
  virtual gpu::KernelRecord* kernel_record() { return nullptr; }

  /// For a partition, a device of the multiprocessors that its card's partitions have left over.
  /// Null if there are none. It must not outlive this one.
  virtual std::unique_ptr<Device> make_leftover() { return nullptr; }

  /// For all its streams. Reserves and graphs from before the call must not be used after it.
  virtual void use_lstm_kernels(LstmKernels /*kernels*/) {}

  /// See `SharedGemmKernels`.
  virtual void share_gemm_kernels(bool /*share*/) {}

  /// The size of `op::LstmSequence::reserve`.
  virtual std::size_t lstm_reserve_bytes(const LstmShape& shape) = 0;

 private:
  /// Null if there is not enough. Host memory unless overridden.
  virtual std::byte* acquire(std::size_t bytes);
  virtual void release(std::byte* memory);

  std::size_t limit_ = 0;
  std::atomic<std::size_t> allocated_ = 0;
  std::atomic<std::size_t> peak_ = 0;
};

/// Copies `values` to a contiguous fp32, 16-bit or fp64 tensor of that size, and waits.
void upload(Device& device, Stream& stream, const float* values, const Tensor& to);
/// The reverse of `upload`.
void download(Device& device, Stream& stream, const Tensor& from, float* values);

/// While this lives, the device's GEMMs keep to a few kernels. It is for work whose sizes seldom
/// recur, since cuBLAS takes far longer to load the best kernel for a size than that kernel saves.
class SharedGemmKernels {
 public:
  explicit SharedGemmKernels(Device& device) : device_(device) { device_.share_gemm_kernels(true); }
  ~SharedGemmKernels() { device_.share_gemm_kernels(false); }
  SharedGemmKernels(const SharedGemmKernels&) = delete;
  SharedGemmKernels& operator=(const SharedGemmKernels&) = delete;

 private:
  Device& device_;
};

}  // namespace baton
