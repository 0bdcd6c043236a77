// The loss and its gradient over a vocabulary that is split among shards.

#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"
#include "layers/backend/row_sums.h"

namespace baton::cuda {
namespace {

constexpr int kThreads = 256;

/// The fourth sum of the block's row.
template <typename T, int N>
BATON_DEVICE float sum_differences(const op::LogitShard& shard, float largest) {
  float sum = 0;
  for (int col = threadIdx.x * N; col < shard.words; col += kThreads * N) {
    const Floats<N> x = read<T, N>(shard.logits, blockIdx.x, col);
    const Floats<N> twin = read<T, N>(shard.logits, blockIdx.x ^ 1, col);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (col + i < shard.words) sum += fast_exp(x[i] - largest) * (x[i] - twin[i]);
    }
  }
  return block_reduce(sum, Plus());
}

/// A block for each row.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) shard_sums(const op::ShardSums op) {
  const op::LogitShard& shard = op.shard;
  const int words = shard.words;
  await_inputs();
  LogSumExp own;
  for (int col = threadIdx.x * N; col < words; col += kThreads * N) {
    own.add(without_padding(read<T, N>(shard.logits, blockIdx.x, col), col, words));
  }
  const float largest = block_reduce(own.largest, Larger());
  const float sum = block_reduce(own.sum * __expf(own.largest - largest), Plus());
  float* const sums = at<float>(op.sums, blockIdx.x);
  if (op.sums.cols == op::kPairSums) {
    const float differences = sum_differences<T, N>(shard, largest);
    if (threadIdx.x == 0) sums[3] = differences;
  }
  if (threadIdx.x != 0) return;
  const int label = *at<int>(shard.labels, 0, blockIdx.x) - shard.first_word;
  sums[0] = largest;
  sums[1] = sum;
  sums[2] = label >= 0 && label < words ? read<T, 1>(shard.logits, blockIdx.x, label)[0] : 0;
}

/// A thread for each row.
__global__ void __launch_bounds__(kThreads) join_shards(const op::JoinShards op) {
  const int row = blockIdx.x * kThreads + threadIdx.x;
  await_inputs();
  if (row >= op.parts.rows) return;
  const float loss =
      join_sums(at<float>(op.parts, row), op.parts.cols, at<float>(op.sums, row), op.sums.cols);
  *at<float>(op.losses, 0, row) = *at<int>(op.labels, 0, row) < 0 ? 0 : loss;
}

/// A block for each row.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) shard_gradient(const op::ShardGradient op) {
  const op::LogitShard& shard = op.shard;
  await_inputs();
  const int label = *at<int>(shard.labels, 0, blockIdx.x);
  const int words = label < 0 ? 0 : shard.words;
  const int chosen = label - shard.first_word;
  const float* const sums = at<float>(op.sums, blockIdx.x);
  const float largest = sums[0];
  const float scale = op.step->loss_weight * op.state->loss_scale;
  const float each = scale / sums[1];
  const float spread = scale * op.label_smoothing / op.vocabulary;
  for (int col = threadIdx.x * N; col < shard.logits.cols; col += kThreads * N) {
    Floats<N> x = read<T, N>(shard.logits, blockIdx.x, col);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      x[i] = each * fast_exp(x[i] - largest) - spread;
      if (col + i == chosen) x[i] -= scale * (1 - op.label_smoothing);
      if (col + i >= words) x[i] = 0;
    }
    write<T>(shard.logits, blockIdx.x, col, x);
  }
}

/// A block for each pair of rows.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) pair_gradient(const op::PairGradient op) {
  const op::LogitShard& shard = op.plain.shard;
  const int row = 2 * blockIdx.x;
  await_inputs();
  const int label = *at<int>(shard.labels, 0, row);
  const int words = label < 0 ? 0 : shard.words;
  const int chosen = label - shard.first_word;
  const Twin a(at<float>(op.plain.sums, row));
  const Twin b(at<float>(op.plain.sums, row + 1));
  const TwinFactors factors(op);
  for (int col = threadIdx.x * N; col < shard.logits.cols; col += kThreads * N) {
    Floats<N> x = read<T, N>(shard.logits, row, col);
    Floats<N> y = read<T, N>(shard.logits, row + 1, col);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float p = fast_exp(x[i] - a.peak) * a.inverse_sum;
      const float q = fast_exp(y[i] - b.peak) * b.inverse_sum;
      const float difference = x[i] - y[i];
      const float target = col + i == chosen ? factors.label : 0;
      x[i] = col + i < words ? factors.gradient(a, p, q, difference) - target : 0;
      y[i] = col + i < words ? factors.gradient(b, q, p, -difference) - target : 0;
    }
    write<T>(shard.logits, row, col, x);
    write<T>(shard.logits, row + 1, col, y);
  }
}

Grid block_for_each_row(const Tensor& logits) {
  return {static_cast<unsigned>(logits.rows), kThreads};
}

}  // namespace

void launch(const Queue& queue, const op::ShardSums& op) {
  const Tensor& logits = op.shard.logits;
  with_vectors<8>(logits.type, {logits}, [&]<typename T, int N>() {
    start(queue, shard_sums<T, N>, block_for_each_row(logits), op);
  });
}

void launch(const Queue& queue, const op::JoinShards& op) {
  start(queue, join_shards, {blocks_for(op.parts.rows, kThreads), kThreads}, op);
}

void launch(const Queue& queue, const op::ShardGradient& op) {
  const Tensor& logits = op.shard.logits;
  with_vectors<8>(logits.type, {logits}, [&]<typename T, int N>() {
    start(queue, shard_gradient<T, N>, block_for_each_row(logits), op);
  });
}

void launch(const Queue& queue, const op::PairGradient& op) {
  const Tensor& logits = op.plain.shard.logits;
  with_vectors<8>(logits.type, {logits}, [&]<typename T, int N>() {
    start(queue, pair_gradient<T, N>, {static_cast<unsigned>(logits.rows / 2), kThreads}, op);
  });
}

}  // namespace baton::cuda
