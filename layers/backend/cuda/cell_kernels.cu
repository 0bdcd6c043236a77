// The gates of a step whose product cuBLAS has made, and the extra inputs that cuDNN is given.

#include "layers/backend/cuda/cell.cuh"
#include "layers/backend/cuda/launch.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 128;

template <typename T, int N>
__global__ void step_cell(const op::LstmStep op) {
  const int element = (blockIdx.x * kThreads + threadIdx.x) * N;
  const int row = element / static_cast<int>(op.hidden.cols);
  const int unit = element % static_cast<int>(op.hidden.cols);
  await_inputs();
  let_next_start();
  if (row >= op.hidden.rows) return;
  StepCell<T, N> cell;
  cell.load(op, row, unit, true);
  Floats<N> nothing_more[kGates];
  cell.finish(op, row, unit, nothing_more, op.dropout.row(row));
}

template <typename T, int N>
__global__ void backward_cell(const op::LstmStepBackward op) {
  const int element = (blockIdx.x * kThreads + threadIdx.x) * N;
  const int row = element / static_cast<int>(op.d_cell.cols);
  const int unit = element % static_cast<int>(op.d_cell.cols);
  await_inputs();
  let_next_start();
  if (row >= op.d_cell.rows) return;
  BackwardCell<T, N> cell;
  cell.load(op, row, unit);
  const Floats<N> product = op.above.data ? read<T, N>(op.product, row, unit) : Floats<N>();
  cell.finish(op, row, unit, product, op.dropout.row(row));
}

/// Far beyond where a sigmoid rounds to 0 or 1, and well within fp16.
constexpr float kSaturating = 8192;

template <typename T>
__global__ void write_features(const op::LstmSequence layer, const Tensor features,
                               const Tensor weights) {
  const int row = blockIdx.x * kThreads + threadIdx.x;
  const auto write_row = [&](const Tensor& to, float padding, float bias, float forget) {
    T* values = at<T>(to, row);
    for (int col = kFeatureCount; col < to.cols; ++col) values[col] = static_cast<T>(0.0F);
    values[kPaddingFeature] = static_cast<T>(padding);
    values[kBiasFeature] = static_cast<T>(bias);
    values[kForgetFeature] = static_cast<T>(forget);
  };
  await_inputs();
  if (row < features.rows) {
    const bool padding = row / layer.batch >= length_of(layer.lengths, row % layer.batch);
    write_row(features, padding ? 1 : 0, 1, 1);
  }
  if (row < weights.rows) {
    const int gate = row / layer.hidden.cols;
    const float shut = gate == kCandidate ? 0 : -kSaturating;
    write_row(weights, gate == kForgetGate ? kSaturating : shut, read<T, 1>(layer.bias, 0, row)[0],
              gate == kForgetGate ? layer.forget_bias : 0);
  }
}

}  // namespace

void launch_cell(const Queue& queue, const op::LstmStep& op) {
  const op::Cell& cell = op.cell;
  with_vectors<4>(
      op.hidden.type,
      {op.bias, cell.gates, cell.before, cell.after, op.hidden, op.residual, op.output, op.dropped},
      [&]<typename T, int N>() {
        start(queue, step_cell<T, N>, {blocks_for(op.hidden.size(), kThreads * N), kThreads}, op);
      });
}

void launch_cell(const Queue& queue, const op::LstmStepBackward& op) {
  const op::Cell& cell = op.cell;
  with_vectors<4>(cell.gates.type,
                  {op.product, op.d_output, op.d_residual, op.d_recurrent, cell.gates, cell.before,
                   cell.after, op.d_cell},
                  [&]<typename T, int N>() {
                    start(queue, backward_cell<T, N>,
                          {blocks_for(op.d_cell.size(), kThreads * N), kThreads}, op);
                  });
}

void launch_features(const Queue& queue, const op::LstmSequence& layer, const Tensor& features,
                     const Tensor& weights) {
  const std::int64_t rows = features.rows > weights.rows ? features.rows : weights.rows;
  with_type(features.type, [&]<typename T>() {
    start(queue, write_features<T>, {blocks_for(rows, kThreads), kThreads}, layer, features,
          weights);
  });
}

}  // namespace baton::cuda
