#include "layers/backend/cuda/recurrent/launch.cuh"
#include "layers/backend/cuda/recurrent/lstm.cuh"

namespace baton::cuda::recurrent {

void launch_lstm(const Queue& queue, DType type, const Arguments& arguments) {
  launch_cell<Lstm>(queue, type, arguments);
}

}  // namespace baton::cuda::recurrent
