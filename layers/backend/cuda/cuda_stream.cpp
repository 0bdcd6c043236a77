#include "layers/backend/cuda/cuda_stream.h"

#include <algorithm>

#include "layers/backend/cuda/hopper/kernels.h"
#include "layers/backend/cuda/recurrent/kernels.h"
#include "layers/backend/gpu/cta_layout.h"
#include "layers/backend/stepwise_lstm.h"

namespace baton::cuda {
namespace {

using gpu::Kernel;

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(bool timed) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
          "cudaEventCreate");
    event_.reset(event);
  }

  static cudaEvent_t of(const Event& event) {
    return dynamic_cast<const CudaEvent&>(event).event_.get();
  }

  bool reached() const override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status != cudaErrorNotReady) check(status, "cudaEventQuery");
    return status == cudaSuccess;
  }

  void synchronize() const override {
    check(cudaEventSynchronize(event_.get()), "cudaEventSynchronize");
  }

  double seconds_since(const Event& earlier) const override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, of(earlier), event_.get()), "cudaEventElapsedTime");
    return milliseconds / 1e3;
  }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

struct CudaGraph final : Graph {
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
};

Owned<void*, cudaFree> library_memory(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "cudaMalloc");
  return Owned<void*, cudaFree>(memory);
}

}  // namespace

std::unique_ptr<Event> make_event(bool timed) {
  return std::make_unique<CudaEvent>(timed);
}

CudaStream::CudaStream(const gpu::Limits& card, Priority priority, Blas& blas,
                       const LstmKernels& lstm, gpu::KernelRecord& record)
    : queue_{card},
      blas_(blas),
      lstm_(lstm),
      record_(record),
      scratch_(library_memory(kScratchBytes)) {
  int low = 0;
  int high = 0;
  check(cudaDeviceGetStreamPriorityRange(&low, &high), "cudaDeviceGetStreamPriorityRange");
  check(cudaStreamCreateWithPriority(&queue_.stream, cudaStreamNonBlocking,
                                     priority == Priority::kHigh ? high : low),
        "cudaStreamCreate");
  stream_.reset(queue_.stream);
  queue_.scratch = scratch_.get();
  check(cudaMemsetAsync(queue_.scratch, 0, kScratchBytes, queue_.stream), "cudaMemsetAsync");
}

bool CudaStream::run_fused(const fused::Any& any) {
  const std::optional<Kernel> kernel = gpu::choose(queue_, lstm_, any);
  if (!kernel) return false;
  record_.note(*kernel);
  if (*kernel == Kernel::kPersistentLstm || *kernel == Kernel::kFusedLoop) make_mailbox();
  std::visit(
      [&](const auto& work) {
        using hopper::launch;
        using recurrent::launch;
        launch(queue_, work);
      },
      any.work);
  return true;
}

void CudaStream::make_mailbox() {
  using namespace gpu::persistent;
  if (!mailbox_) mailbox_ = library_memory(kMailboxBytes + kStreamedBytes);
  queue_.mailbox = mailbox_.get();
}

void* CudaStream::workspace() {
  if (!workspace_) workspace_ = library_memory(Blas::kWorkspaceBytes);
  return workspace_.get();
}

void CudaStream::copy_bytes(const void* from, void* to, std::size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue_.stream), "cudaMemcpyAsync");
}

void CudaStream::record(Event& event) {
  check(cudaEventRecord(CudaEvent::of(event), queue_.stream), "cudaEventRecord");
}

void CudaStream::wait(const Event& event) {
  check(cudaStreamWaitEvent(queue_.stream, CudaEvent::of(event)), "cudaStreamWaitEvent");
}

void CudaStream::synchronize() {
  check(cudaStreamSynchronize(queue_.stream), "cudaStreamSynchronize");
}

std::unique_ptr<Graph> CudaStream::capture(const std::function<void()>& work) {
  // Relaxed, because other ranks of this process go on working meanwhile.
  check(cudaStreamBeginCapture(queue_.stream, cudaStreamCaptureModeRelaxed),
        "cudaStreamBeginCapture");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t recorded = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(queue_.stream, &recorded);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(recorded);
  if (failure) std::rethrow_exception(failure);
  check(ended, "cudaStreamEndCapture");

  cudaGraphExec_t executable = nullptr;
  check(
      cudaGraphInstantiateWithFlags(&executable, recorded, cudaGraphInstantiateFlagUseNodePriority),
      "cudaGraphInstantiate");
  auto graph = std::make_unique<CudaGraph>();
  graph->executable.reset(executable);
  return graph;
}

void CudaStream::launch(const Graph& graph) {
  check(cudaGraphLaunch(dynamic_cast<const CudaGraph&>(graph).executable.get(), queue_.stream),
        "cudaGraphLaunch");
}

std::size_t CudaStream::lstm_reserve_bytes(const LstmShape& shape) {
  const std::size_t own = stepwise::reserve_bytes(shape);
  if (!gpu::uses_cudnn(queue_, lstm_, shape)) return own;
  // A smaller batch may take Baton's kernels, in the memory that is set aside for this one.
  return std::max(cudnn().reserve_bytes(shape), lstm_ == LstmKernels::kMixed ? own : 0);
}

CudnnLstm& CudaStream::cudnn() {
  if (!cudnn_) cudnn_ = std::make_unique<CudnnLstm>(queue_);
  return *cudnn_;
}

template <typename Op>
void CudaStream::submit(const Op& op) {
  cuda::launch(queue_, op);
}

void CudaStream::submit(const op::Attend& op) {
  if (record_.note(gpu::choose(queue_, op)) == Kernel::kBeamAttention)
    return launch_beams(queue_, op);
  cuda::launch(queue_, op);
}

template <typename Op>
void CudaStream::submit_layer(const Op& op) {
  if (record_.note(gpu::choose(queue_, lstm_, op)) == Kernel::kCudnnLstm) return cudnn().run(op);
  stepwise::run(*this, op);
}

void CudaStream::submit(const op::LstmForward& op) {
  submit_layer(op);
}

void CudaStream::submit(const op::LstmBackward& op) {
  submit_layer(op);
}

void CudaStream::submit(const op::LstmWeightGradient& op) {
  const Kernel kernel = record_.note(gpu::choose(queue_, lstm_, op));
  if (kernel == Kernel::kCudnnLstm) return cudnn().run(op);
  if (kernel != Kernel::kNarrowWeightGradient) return stepwise::run(*this, op);
  launch_narrow(queue_, op, stepwise::gates_of(op.layer), workspace());
}

void CudaStream::submit(const op::Gemm& op) {
  if (record_.note(gpu::choose(queue_, op)) == Kernel::kNarrowGemm)
    return launch_narrow(queue_, op);
  blas_.run(queue_, workspace(), op);
}

void CudaStream::submit(const op::LstmStep& op) {
  submit(op::Gemm{.a = op.input,
                  .b = op.weights,
                  .c = op.cell.gates,
                  .transpose_b = true,
                  .accumulate = op.add_gates});
  launch_cell(queue_, op);
}

void CudaStream::submit(const op::LstmStepBackward& op) {
  if (op.above) submit(op::Gemm{op.above, op.weights, op.product});
  launch_cell(queue_, op);
}

void CudaStream::execute(const op::Any& operation) {
  std::visit([this](const auto& op) { this->submit(op); }, operation);
}

void CudaStream::execute_together(std::span<const op::Any> operations) {
  std::vector<op::Copy> copies;
  std::vector<op::Total> totals;
  std::vector<op::Update> updates;
  for (const op::Any& operation : operations) {
    if (const auto* copy = std::get_if<op::Copy>(&operation)) {
      copies.push_back(*copy);
    } else if (const auto* zero = std::get_if<op::Zero>(&operation)) {
      copies.push_back({.to = zero->to});
    } else if (const auto* total = std::get_if<op::Total>(&operation)) {
      totals.push_back(*total);
    } else if (const auto* update = std::get_if<op::Update>(&operation)) {
      updates.push_back(*update);
    } else {
      execute(operation);
    }
  }
  cuda::launch(queue_, copies);
  cuda::launch(queue_, totals);
  cuda::launch(queue_, updates);
}

}  // namespace baton::cuda
