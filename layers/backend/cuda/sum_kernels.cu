// Sums. None uses floating-point atomics, so each adds in the same order on every run.

#include <algorithm>

#include "layers/backend/cuda/device_math.cuh"
#include "layers/backend/cuda/launch.cuh"

namespace baton::cuda {
namespace {

/// Adds up the vectors of the kLanes threads that share a threadIdx.x, and writes the result to
/// the block's columns of one row.
template <int N, int kAcross, int kLanes>
BATON_DEVICE void finish_columns(const Floats<N>& sum, const Tensor& to, int row, int first_col,
                                 bool accumulate) {
  constexpr int kCols = kAcross * N;
  __shared__ float shares[kLanes][kCols + 1];
#pragma unroll
  for (int i = 0; i < N; ++i) shares[threadIdx.y][threadIdx.x * N + i] = sum[i];
  __syncthreads();
  const int col = threadIdx.y * kAcross + threadIdx.x;
  if (col >= kCols || first_col + col >= to.cols) return;
  float* result = at<float>(to, row, first_col + col);
  float total = accumulate ? *result : 0;
#pragma unroll 8
  for (int lane = 0; lane < kLanes; ++lane) total += shares[lane][col];
  *result = total;
}

constexpr int kRowsAcross = 4;
constexpr int kRowsLanes = 128;

template <typename T, int N>
__global__ void sum_rows(const op::SumRows op) {
  const int first_col = blockIdx.x * kRowsAcross * N;
  const int col = first_col + threadIdx.x * N;
  await_inputs();
  Floats<N> sum;
  if (col < op.from.cols) {
#pragma unroll 8
    for (int row = threadIdx.y; row < op.from.rows; row += kRowsLanes) {
      sum += load<N>(at<T>(op.from, row, col));
    }
  }
  finish_columns<N, kRowsAcross, kRowsLanes>(sum, op.to, 0, first_col, op.accumulate);
}

constexpr int kGroupLanes = 8;

/// A block for each group and run of columns. Most words occur once, but a comma occurs hundreds
/// of times, so the warps share a group's rows out.
template <typename T, int N>
__global__ void sum_groups(const op::SumGroups op) {
  const int first_col = blockIdx.y * kWarp * N;
  const int col = first_col + threadIdx.x * N;
  await_inputs();
  const int begin = *at<int>(op.starts, 0, blockIdx.x);
  const int end = *at<int>(op.starts, 0, blockIdx.x + 1);
  if (begin == end && op.accumulate) return;
  Floats<N> sum;
  if (col < op.from.cols) {
#pragma unroll 4
    for (int i = begin + threadIdx.y; i < end; i += kGroupLanes) {
      sum += load<N>(at<T>(op.from, *at<int>(op.order, 0, i), col));
    }
  }
  finish_columns<N, kWarp, kGroupLanes>(sum, op.to, blockIdx.x, first_col, op.accumulate);
}

constexpr int kTotalThreads = 512;
constexpr int kTotalBlocks = 528;

struct TotalScratch {
  double of_block[kTotalBlocks];
  unsigned finished;
};
static_assert(sizeof(TotalScratch) <= kScratchBytes);

/// Each block leaves its sum, and the last to finish adds those up.
template <int N>
__global__ void total(const op::Total op, TotalScratch* scratch) {
  const std::int64_t count = op.from.rows * op.from.cols;
  const std::int64_t stride = std::int64_t{gridDim.x} * kTotalThreads * N;
  await_inputs();
  Floats<N> sums;
#pragma unroll 4
  for (std::int64_t i = (blockIdx.x * kTotalThreads + threadIdx.x) * N; i < count; i += stride) {
    const Floats<N> x = load<N>(at<float>(op.from, 0, i));
#pragma unroll
    for (int j = 0; j < N; ++j) sums[j] += op.squares ? x[j] * x[j] : x[j];
  }
  double sum = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) sum += sums[j];
  sum = block_reduce(sum, Plus());

  bool last = false;
  if (threadIdx.x == 0) {
    scratch->of_block[blockIdx.x] = sum;
    __threadfence();
    last = atomicInc(&scratch->finished, gridDim.x - 1) == gridDim.x - 1;  // Wraps to zero.
    __threadfence();
  }
  if (!__syncthreads_or(last)) return;
  sum = 0;
  for (unsigned i = threadIdx.x; i < gridDim.x; i += kTotalThreads) {
    sum += __ldcg(&scratch->of_block[i]);
  }
  sum = block_reduce(sum, Plus());
  if (threadIdx.x == 0) *op.total = op.accumulate ? *op.total + sum : sum;
}

}  // namespace

void launch(const Queue& queue, const op::SumRows& op) {
  with_vectors<8>(op.from.type, {op.from}, [&]<typename T, int N>() {
    start(queue, sum_rows<T, N>,
          {blocks_for(op.from.cols, kRowsAcross * N), dim3(kRowsAcross, kRowsLanes)}, op);
  });
}

void launch(const Queue& queue, const op::SumGroups& op) {
  with_vectors<8>(op.from.type, {op.from}, [&]<typename T, int N>() {
    const dim3 blocks(op.to.rows, blocks_for(op.from.cols, kWarp * N));
    start(queue, sum_groups<T, N>, {blocks, dim3(kWarp, kGroupLanes)}, op);
  });
}

void launch(const Queue& queue, const op::Total& op) {
  if (op.from.type != DType::kF32) throw std::invalid_argument("a GPU totals fp32 only");
  const unsigned blocks =
      std::clamp<unsigned>(blocks_for(op.from.size(), kTotalThreads * 16), 1, kTotalBlocks);
  start(queue, aligned(4, {op.from.flat()}) ? total<4> : total<1>, {blocks, kTotalThreads}, op,
        static_cast<TotalScratch*>(queue.scratch));
}

}  // namespace baton::cuda
