// The loss and its gradient over a vocabulary that is split among shards.

#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 256;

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
  if (threadIdx.x != 0) return;
  const int label = *at<int>(shard.labels, 0, blockIdx.x) - shard.first_word;
  float* const sums = at<float>(op.sums, blockIdx.x);
  sums[0] = largest;
  sums[1] = sum;
  sums[2] = label >= 0 && label < words ? read<T, 1>(shard.logits, blockIdx.x, label)[0] : 0;
}

/// A thread for each row.
__global__ void __launch_bounds__(kThreads) join_shards(const op::JoinShards op) {
  const int row = blockIdx.x * kThreads + threadIdx.x;
  await_inputs();
  if (row >= op.parts.rows) return;
  const float* const parts = at<float>(op.parts, row);
  float largest = -INFINITY;
  for (int k = 0; k < op.parts.cols; k += op::kRowSums) largest = fmaxf(largest, parts[k]);
  float sum = 0;
  float chosen = 0;
  for (int k = 0; k < op.parts.cols; k += op::kRowSums) {
    sum += parts[k + 1] * expf(parts[k] - largest);
    chosen += parts[k + 2];
  }
  float* const sums = at<float>(op.sums, row);
  sums[0] = largest;
  sums[1] = sum;
  sums[2] = chosen;
  *at<float>(op.losses, 0, row) =
      *at<int>(op.labels, 0, row) < 0 ? 0 : logf(sum) - (chosen - largest);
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

}  // namespace baton::cuda
