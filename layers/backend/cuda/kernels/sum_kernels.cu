// Sums. None uses floating-point atomics, so each adds in the same order on every run.

#include <algorithm>

#include "layers/backend/cuda/kernels/launch.cuh"
#include "layers/backend/cuda/kernels/scratch.cuh"

namespace baton::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;
constexpr int kMostBlocks = Scratch::kMostBlocks;
static_assert(kThreads == Scratch::kColumns);

/// Each warp has N columns in each lane. Thread i gets the warps' sum for column i of the block.
template <int N>
BATON_DEVICE float across_warps(const Floats<N>& sum) {
  __shared__ Packed<float, N> shares[kWarps][kWarp];
  store(shares[threadIdx.x / kWarp][threadIdx.x % kWarp].values, sum);
  __syncthreads();
  float total = 0;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) {
    if (threadIdx.x < kWarp * N) total += shares[warp][threadIdx.x / N].values[threadIdx.x % N];
  }
  __syncthreads();
  return total;
}

/// Writes the result of `across_warps`.
template <int N>
BATON_DEVICE void emit(float total, const Tensor& to, int row, int first_col, bool accumulate) {
  if (threadIdx.x >= kWarp * N || first_col + threadIdx.x >= to.cols) return;
  float* const result = at<float>(to, row, first_col + threadIdx.x);
  *result = accumulate ? *result + total : total;
}

/// A block for each run of columns and share of the rows. The last of a run adds the shares up.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) sum_rows(const op::SumRows op, Scratch* scratch) {
  const int first_col = blockIdx.x * kWarp * N;
  const int col = first_col + threadIdx.x % kWarp * N;
  const int rows = col < op.from.cols ? op.from.rows : 0;
  await_inputs();
  Floats<N> sum;
#pragma unroll 8
  for (int row = blockIdx.y * kWarps + threadIdx.x / kWarp; row < rows; row += gridDim.y * kWarps) {
    sum += load<N>(at<T>(op.from, row, col));
  }
  float total = across_warps(sum);
  if (gridDim.y > 1) {
    auto* const shares = scratch->columns + blockIdx.x * gridDim.y;
    shares[blockIdx.y][threadIdx.x] = total;
    if (!finishes_last(&scratch->finished[blockIdx.x], gridDim.y)) return;
    total = 0;
#pragma unroll 16
    for (unsigned i = 0; i < gridDim.y; ++i) total += __ldcg(&shares[i][threadIdx.x]);
  }
  emit<N>(total, op.to, 0, first_col, op.accumulate);
}

/// A warp for each group and run of columns. Most words occur once, but a comma occurs hundreds of
/// times, so all of a block's warps share such a group out. Frequent words have neighbouring
/// numbers, so neighbours go to different blocks.
template <typename T, int N>
__global__ void __launch_bounds__(kThreads) sum_groups(const op::SumGroups op) {
  constexpr int kLargestAlone = 8;
  __shared__ int2 ranges[kWarps];
  const int warp = threadIdx.x / kWarp;
  const int first_col = blockIdx.y * kWarp * N;
  const int col = first_col + threadIdx.x % kWarp * N;
  const bool inside = col < op.from.cols;
  const auto group_of = [&](int which) { return which * gridDim.x + blockIdx.x; };
  const auto sum_of = [&](int begin, int end, int step) {
    Floats<N> sum;
#pragma unroll 8
    for (int i = begin; inside && i < end; i += step) {
      sum += load<N>(at<T>(op.from, *at<int>(op.order, 0, i), col));
    }
    return sum;
  };
  await_inputs();
  int2 own{};
  if (const int group = group_of(warp); group < op.to.rows) {
    own = {*at<int>(op.starts, 0, group), *at<int>(op.starts, 0, group + 1)};
    if (inside && own.y - own.x <= kLargestAlone && (own.x < own.y || !op.accumulate)) {
      Floats<N> sum = op.accumulate ? read<float, N>(op.to, group, col) : Floats<N>();
      sum += sum_of(own.x, own.y, 1);
      write<float>(op.to, group, col, sum);
    }
  }
  if (threadIdx.x % kWarp == 0) ranges[warp] = own;
  __syncthreads();
#pragma unroll 1
  for (int which = 0; which < kWarps; ++which) {
    const auto [begin, end] = ranges[which];
    if (end - begin <= kLargestAlone) continue;
    emit<N>(across_warps(sum_of(begin + warp, end, kWarps)), op.to, group_of(which), first_col,
            op.accumulate);
  }
}

constexpr int kTotalThreads = 512;

/// Tensors that go into one sum. The first operation says where it goes.
struct Terms {
  static constexpr int kMost = 4;

  op::Total first;
  const float* data[kMost] = {};
  std::int64_t sizes[kMost] = {};
  int count = 0;
  std::int64_t size = 0;
  bool vectors = true;

  bool takes(const op::Total& op) const {
    return count < kMost && op.accumulate && op.total == first.total && op.squares == first.squares;
  }

  void add(const Tensor& from) {
    if (from.type != DType::kF32) throw std::invalid_argument("a GPU totals fp32 only");
    data[count] = from.as<float>();
    sizes[count++] = from.size();
    size += from.size();
    vectors = vectors && aligned(4, {from.flat()});
  }
};

/// Each block leaves its sum, and the last to finish adds those up.
template <int N>
__global__ void total(const Terms terms, Scratch* scratch) {
  const op::Total& op = terms.first;
  const std::int64_t first = (blockIdx.x * kTotalThreads + threadIdx.x) * N;
  const std::int64_t stride = std::int64_t{gridDim.x} * kTotalThreads * N;
  await_inputs();
  let_next_start();
  Floats<N> sums;
#pragma unroll
  for (int term = 0; term < Terms::kMost; ++term) {
#pragma unroll 4
    for (std::int64_t i = first; i < terms.sizes[term]; i += stride) {
      const Floats<N> x = load<N>(terms.data[term] + i);
#pragma unroll
      for (int j = 0; j < N; ++j) sums[j] += op.squares ? x[j] * x[j] : x[j];
    }
  }
  double sum = 0;
#pragma unroll
  for (int j = 0; j < N; ++j) sum += sums[j];
  sum = block_reduce(sum, Plus());

  if (gridDim.x > 1) {
    if (threadIdx.x == 0) scratch->totals[blockIdx.x] = sum;
    if (!finishes_last(scratch->finished, gridDim.x)) return;
    sum = 0;
    for (unsigned i = threadIdx.x; i < gridDim.x; i += kTotalThreads) {
      sum += __ldcg(&scratch->totals[i]);
    }
    sum = block_reduce(sum, Plus());
  }
  if (threadIdx.x == 0) *op.total = op.accumulate ? *op.total + sum : sum;
}

}  // namespace

void launch(const Queue& queue, const op::SumRows& op) {
  with_vectors<8>(op.from.type, {op.from}, [&]<typename T, int N>() {
    const unsigned runs = std::max(blocks_for(op.from.cols, kWarp * N), 1U);
    const unsigned shares =
        std::max(std::min({blocks_for(op.from.rows, kWarps * 8), kMostBlocks / runs, 48U}), 1U);
    start(queue, sum_rows<T, N>, {dim3(runs, shares), kThreads}, op,
          static_cast<Scratch*>(queue.scratch));
  });
}

void launch(const Queue& queue, const op::SumGroups& op) {
  with_vectors<8>(op.from.type, {op.from, op.to}, [&]<typename T, int N>() {
    const dim3 blocks(blocks_for(op.to.rows, kWarps), blocks_for(op.from.cols, kWarp * N));
    start(queue, sum_groups<T, N>, {blocks, kThreads}, op);
  });
}

void launch(const Queue& queue, std::span<const op::Total> totals) {
  for (auto op = totals.begin(); op != totals.end();) {
    Terms terms{*op};
    do {
      terms.add(op++->from);
    } while (op != totals.end() && terms.takes(*op));
    const unsigned blocks =
        std::clamp<unsigned>(blocks_for(terms.size, kTotalThreads * 16), 1, kMostBlocks);
    start(queue, terms.vectors ? total<4> : total<1>, {blocks, kTotalThreads}, terms,
          static_cast<Scratch*>(queue.scratch));
  }
}

}  // namespace baton::cuda
