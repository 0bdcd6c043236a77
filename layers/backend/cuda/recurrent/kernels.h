#pragma once

#include "layers/backend/cuda/kernels/kernels.h"
#include "layers/backend/fused.h"

/// Kernels that take a layer or an attention loop through all positions, for Ampere and later
/// cards. They are launched only once `gpu::choose` has picked them.
namespace baton::cuda::recurrent {

/// The resident kernels, or else the persistent ones, which need `Queue::mailbox`.
void launch(const Queue& queue, const fused::Sequence& sequence);
void launch(const Queue& queue, const fused::SequenceBackward& backward);
void launch(const Queue& queue, const fused::Loop& loop);
void launch(const Queue& queue, const fused::LoopBackward& backward);

}  // namespace baton::cuda::recurrent
