#pragma once

#include <cuda_runtime_api.h>

#include <span>

#include "layers/backend/gpu/limits.h"
#include "layers/backend/ops.h"

/// The launchers of Baton's own kernels. Arguments have been checked, and a specialised kernel is
/// launched only once `gpu::choose` has picked it.
namespace baton::cuda {

/// Where a kernel runs: a stream, on a card with these limits.
struct Queue : gpu::Limits {
  cudaStream_t stream = nullptr;
  void* scratch = nullptr;  ///< kScratchBytes for this stream alone, zero at first.
  void* mailbox = nullptr;  ///< For the persistent kernels, and for this stream alone.
};

inline constexpr std::size_t kScratchBytes = 540 << 10;

/// For the current card. Throws if the program holds no code that it can run.
int compiled_architecture();

void launch(const Queue& queue, const op::SumRows& op);
void launch(const Queue& queue, const op::SumGroups& op);
void launch(const Queue& queue, const op::CellMath& math);
void launch(const Queue& queue, const op::MeanOfHeads& op);
void launch(const Queue& queue, const op::Attend& op);
void launch(const Queue& queue, const op::AttendBackward& op);
void launch(const Queue& queue, const op::MemoryBackward& op);
void launch(const Queue& queue, const op::ScoreWeights& op);
void launch(const Queue& queue, const op::ScoreWeightsBackward& op);
void launch(const Queue& queue, const op::CrossEntropy& op);
void launch(const Queue& queue, const op::ShardSums& op);
void launch(const Queue& queue, const op::JoinShards& op);
void launch(const Queue& queue, const op::ShardGradient& op);
void launch(const Queue& queue, const op::PairGradient& op);
void launch(const Queue& queue, const op::PrepareUpdate& op);
void launch(const Queue& queue, const op::Draw& op);
void launch(const Queue& queue, const op::MixWords& op);
void launch(const Queue& queue, const op::TopWords& op);
void launch(const Queue& queue, const op::AdvanceBeams& op);
void launch(const Queue& queue, const op::SteerWords& op);
void launch(const Queue& queue, const op::ShareBeams& op);
void launch(const Queue& queue, const op::Delay& op);

/// These take operations as `Stream::run_together` does. A copy from nothing writes zeros.
void launch(const Queue& queue, std::span<const op::Copy> copies);
void launch(const Queue& queue, std::span<const op::Total> totals);
void launch(const Queue& queue, std::span<const op::Update> updates);

inline void launch(const Queue& queue, const op::Copy& op) {
  launch(queue, std::span(&op, 1));
}
inline void launch(const Queue& queue, const op::Zero& op) {
  launch(queue, op::Copy{.to = op.to});
}
inline void launch(const Queue& queue, const op::Total& op) {
  launch(queue, std::span(&op, 1));
}
inline void launch(const Queue& queue, const op::Update& op) {
  launch(queue, std::span(&op, 1));
}

/// Attention for all hypotheses of a sentence at once, which reads its memory once.
void launch_beams(const Queue& queue, const op::Attend& op);

/// The backward GEMMs of a layer of up to 128 units. `workspace` is as large as cuBLAS's.
void launch_narrow(const Queue& queue, const op::Gemm& op);
void launch_narrow(const Queue& queue, const op::LstmWeightGradient& op, const Tensor& d_gates,
                   void* workspace);

/// The rest of a step, once the result of its GEMM is in `cell.gates` or in `product`.
void launch_cell(const Queue& queue, const op::LstmStep& op);
void launch_cell(const Queue& queue, const op::LstmStepBackward& op);

/// The input features that stand in for lengths and biases under cuDNN (see cudnn_lstm.cpp).
enum Feature : std::uint8_t { kPaddingFeature, kBiasFeature, kForgetFeature, kFeatureCount };

/// Fills `features` [time, batch, n] and their `weights` [4 units, n], where n >= kFeatureCount.
void launch_features(const Queue& queue, const op::LstmSequence& layer, const Tensor& features,
                     const Tensor& weights);

}  // namespace baton::cuda
