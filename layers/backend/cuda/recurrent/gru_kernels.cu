#include "layers/backend/cuda/recurrent/gru.cuh"
#include "layers/backend/cuda/recurrent/launch.cuh"

namespace baton::cuda::recurrent {

void launch_gru(const Queue& queue, DType type, const Arguments& arguments) {
  launch_cell<Gru>(queue, type, arguments);
}

}  // namespace baton::cuda::recurrent
