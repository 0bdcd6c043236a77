#include "layers/backend/cuda/hopper/mma.cuh"
#include "layers/backend/cuda/recurrent/gru.cuh"
#include "layers/backend/cuda/recurrent/launch.cuh"

namespace baton::cuda::recurrent {

void launch_gru_wgmma(const Queue& queue, DType type, const Arguments& arguments) {
  launch_persistent<Gru, Wgmma>(queue, type, arguments);
}

}  // namespace baton::cuda::recurrent
