#pragma once

#include "layers/backend/cuda/kernels/kernels.h"
#include "layers/backend/fused.h"

/// Kernels for compute capability 9.0 alone. `fits` says whether one takes these sizes on this
/// device, and only then may it be launched.
namespace baton::cuda::hopper {

/// The size of `Queue::mailbox`, which layers and loops need.
inline constexpr std::size_t kMailboxBytes = std::size_t{32} << 20;

/// All positions of a wide layer in one kernel: a `stepwise::Recurrence`.
bool fits(const Queue& queue, const op::LstmForward& op);
bool fits(const Queue& queue, const op::LstmBackward& op);
void launch(const Queue& queue, const op::LstmForward& op, const Tensor& gates,
            const Tensor& cells);
void launch(const Queue& queue, const op::LstmBackward& op, const Tensor& gates,
            const Tensor& cells);

bool fits(const Queue& queue, const fused::Loop& loop);
bool fits(const Queue& queue, const fused::LoopBackward& backward);
void launch(const Queue& queue, const fused::Loop& loop);
void launch(const Queue& queue, const fused::LoopBackward& backward);

bool fits(const Queue& queue, const fused::Softmax& softmax);
bool fits(const Queue& queue, const fused::SoftmaxWeights& gradient);
void launch(const Queue& queue, const fused::Softmax& softmax);
void launch(const Queue& queue, const fused::SoftmaxWeights& gradient);

}  // namespace baton::cuda::hopper
