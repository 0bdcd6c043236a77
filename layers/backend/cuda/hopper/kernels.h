#pragma once

#include "layers/backend/cuda/kernels/kernels.h"
#include "layers/backend/fused.h"

/// Kernels for compute capability 9.0 alone, to be launched only once `gpu::choose` has picked
/// them. Layers and loops need `Queue::mailbox`.
namespace baton::cuda::hopper {

/// All positions of a wide layer in one kernel: a `stepwise::Recurrence`.
void launch(const Queue& queue, const op::LstmForward& op, const Tensor& gates,
            const Tensor& cells);
void launch(const Queue& queue, const op::LstmBackward& op, const Tensor& gates,
            const Tensor& cells);

void launch(const Queue& queue, const fused::Loop& loop);
void launch(const Queue& queue, const fused::LoopBackward& backward);

void launch(const Queue& queue, const fused::Softmax& softmax);
void launch(const Queue& queue, const fused::SoftmaxWeights& gradient);

}  // namespace baton::cuda::hopper
