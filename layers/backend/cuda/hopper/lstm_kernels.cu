#include "layers/backend/cuda/hopper/mma.cuh"
#include "layers/backend/cuda/recurrent/launch.cuh"
#include "layers/backend/cuda/recurrent/lstm.cuh"

namespace baton::cuda::recurrent {

void launch_lstm_wgmma(const Queue& queue, DType type, const Arguments& arguments) {
  launch_persistent<Lstm, Wgmma>(queue, type, arguments);
}

}  // namespace baton::cuda::recurrent
