// The gates of a step whose GEMM cuBLAS has done, and the extra inputs that cuDNN is given.

#include "layers/backend/cuda/kernels/cell.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 128;

template <typename T, int N>
__global__ void step_cell(const op::LstmStep op) {
  const int element = (blockIdx.x * kThreads + threadIdx.x) * N;
  const int row = element / static_cast<int>(op.hidden.cols);
  const int unit = element % static_cast<int>(op.hidden.cols);
  if (row >= op.hidden.rows) return await_inputs();
  const RowMask mask = op.dropout.row(row);
  await_inputs();
  let_next_start();
  const int units = op.hidden.cols;
  Packed<T, N> sums[kGates];
  Packed<T, N> bias[kGates];
#pragma unroll
  for (int g = 0; g < kGates; ++g) {
    sums[g] = fetch<T, N>(op.cell.gates, row, g * units + unit);
    bias[g] = fetch<T, N>(op.bias, 0, g * units + unit);
  }
  Floats<N> cell = read<float, N>(op.cell.before, row, unit);
  const Packed<T, N> residual = fetch<T, N>(op.residual, row, unit);
  const bool live = op.cell.position < length_of(op.cell.lengths, row);

  Floats<N> hidden;
  Floats<N> activations[kGates];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    float gates[kGates];
#pragma unroll
    for (int g = 0; g < kGates; ++g) {
      gates[g] = static_cast<float>(sums[g].values[i]) + static_cast<float>(bias[g].values[i]);
    }
    gates[kForgetGate] += op.forget_bias;
    hidden[i] = cell_forward<T>(gates, cell[i], live);
#pragma unroll
    for (int g = 0; g < kGates; ++g) activations[g][i] = gates[g];
  }
  write<T>(op.hidden, row, unit, hidden);
  hidden += widen(residual);
  write<T>(op.output, row, unit, hidden);
  write<T>(op.dropped, row, unit, drop(hidden, mask, unit));
  write<float>(op.cell.after, row, unit, cell);
#pragma unroll
  for (int g = 0; g < kGates; ++g) write<T>(op.cell.gates, row, g * units + unit, activations[g]);
}

template <typename T, int N>
__global__ void backward_cell(const op::LstmStepBackward op) {
  const int element = (blockIdx.x * kThreads + threadIdx.x) * N;
  const int row = element / static_cast<int>(op.d_cell.cols);
  const int unit = element % static_cast<int>(op.d_cell.cols);
  if (row >= op.d_cell.rows) return await_inputs();
  const RowMask mask = op.dropout.row(row);
  await_inputs();
  let_next_start();
  const int units = op.d_cell.cols;
  Packed<T, N> activations[kGates];
#pragma unroll
  for (int g = 0; g < kGates; ++g)
    activations[g] = fetch<T, N>(op.cell.gates, row, g * units + unit);
  const Floats<N> before = read<float, N>(op.cell.before, row, unit);
  const Floats<N> after = read<float, N>(op.cell.after, row, unit);
  Floats<N> d_cell = read<float, N>(op.d_cell, row, unit);
  const Packed<T, N> d_output = fetch<T, N>(op.d_output, row, unit);
  const Packed<T, N> d_recurrent = fetch<T, N>(op.d_recurrent, row, unit);
  const Packed<T, N> product = op.above.data ? fetch<T, N>(op.product, row, unit) : Packed<T, N>{};
  const bool live = op.cell.position < length_of(op.cell.lengths, row);

  Floats<N> d_hidden = drop(widen(product), mask, unit);
  d_hidden += widen(d_output);
  write<T>(op.d_residual, row, unit, d_hidden);
  d_hidden += widen(d_recurrent);
  Floats<N> d_gates[kGates];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    float gates[kGates];
#pragma unroll
    for (int g = 0; g < kGates; ++g) gates[g] = static_cast<float>(activations[g].values[i]);
    cell_backward<T>(gates, before[i], after[i], d_hidden[i], d_cell[i], live);
#pragma unroll
    for (int g = 0; g < kGates; ++g) d_gates[g][i] = gates[g];
  }
#pragma unroll
  for (int g = 0; g < kGates; ++g) write<T>(op.cell.gates, row, g * units + unit, d_gates[g]);
  write<float>(op.d_cell, row, unit, d_cell);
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
