#pragma once

#include "layers/backend/cuda/kernels/kernels.h"
#include "layers/backend/fused.h"

/// Kernels for compute capability 9.0 alone, to be launched only once `gpu::choose` has picked
/// them.
namespace baton::cuda::hopper {

void launch(const Queue& queue, const fused::Softmax& softmax);
void launch(const Queue& queue, const fused::SoftmaxWeights& gradient);

}  // namespace baton::cuda::hopper
