#include "layers/backend/cuda/recurrent/launch.cuh"
#include "layers/backend/cuda/recurrent/layer_norm_lstm.cuh"

namespace baton::cuda::recurrent {

void launch_layer_norm_lstm(const Queue& queue, DType type, const Arguments& arguments) {
  launch_cell<LayerNormLstm>(queue, type, arguments);
}

}  // namespace baton::cuda::recurrent
