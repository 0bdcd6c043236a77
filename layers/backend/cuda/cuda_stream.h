#pragma once

#include <memory>

#include "layers/backend/cuda/blas.h"
#include "layers/backend/cuda/cudnn_lstm.h"
#include "layers/backend/devices.h"
#include "layers/backend/gpu/kernel_choice.h"

namespace baton::cuda {

std::unique_ptr<Event> make_event(bool timed);

/// A CUDA stream in the calling thread's context. It launches the kernels that `gpu::choose` picks.
class CudaStream final : public Stream {
 public:
  CudaStream(const gpu::Limits& card, Priority priority, Blas& blas, const LstmKernels& lstm,
             gpu::KernelRecord& record);

  bool run_fused(const fused::Any& any) override;
  void copy_bytes(const void* from, void* to, std::size_t bytes) override;
  void record(Event& event) override;
  void wait(const Event& event) override;
  void synchronize() override;
  std::unique_ptr<Graph> capture(const std::function<void()>& work) override;
  void launch(const Graph& graph) override;
  void* native() const override { return queue_.stream; }

  std::size_t lstm_reserve_bytes(const LstmShape& shape);

 private:
  void execute(const op::Any& operation) override;
  void execute_together(std::span<const op::Any> operations) override;

  template <typename Op>
  void submit(const Op& op);
  template <typename Op>
  void submit_layer(const Op& op);
  void submit(const op::Attend& op);
  void submit(const op::Gemm& op);
  void submit(const op::LstmStep& op);
  void submit(const op::LstmStepBackward& op);
  void submit(const op::LstmForward& op);
  void submit(const op::LstmBackward& op);
  void submit(const op::LstmWeightGradient& op);

  void make_mailbox();
  void* workspace();
  CudnnLstm& cudnn();

  Queue queue_;
  Blas& blas_;
  const LstmKernels& lstm_;  // The device's, which may change.
  gpu::KernelRecord& record_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<void*, cudaFree> scratch_;
  Owned<void*, cudaFree> workspace_;  // Made at the first GEMM, like `cudnn_`.
  Owned<void*, cudaFree> mailbox_;    // Likewise.
  std::unique_ptr<CudnnLstm> cudnn_;
};

}  // namespace baton::cuda
