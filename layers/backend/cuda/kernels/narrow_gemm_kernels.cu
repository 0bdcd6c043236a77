// The backward GEMMs of narrow layers. They run beside other kernels, on whatever part of the
// card is free. cuBLAS's kernels for such sizes want whole clusters of multiprocessors and wait for
// them, and a layer's weight gradient would be five launches.

#include <algorithm>

#include "layers/backend/cuda/kernels/scratch.cuh"
#include "layers/backend/cuda/kernels/tensor_cores.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 256;
/// Of a block's tile of the result, and of what it takes of k at a time.
constexpr int kSide = 64;
/// Rows are spaced to avoid bank conflicts.
constexpr int kStride = kSide + kChunk;
constexpr int kStages = 4;

using OperandTile = std::uint16_t[kSide][kStride];

union Shared {
  struct {
    OperandTile a, b;
  } stages[kStages];
  /// For each half of k. Column kSide has the sums of the rows of a.
  float sums[2][kSide][kStride];
};
static_assert(sizeof(Shared) == gpu::narrow::kSharedBytes);

/// A thread loads, and in the end writes, one chunk in each of two rows of an operand tile.
BATON_DEVICE int own_row(int which) {
  return threadIdx.x / 8 + which * (kSide / 2);
}

BATON_DEVICE int own_col() {
  return threadIdx.x % 8 * kChunk;
}

/// Starts to copy the tile that begins at this row and column. What lies outside the matrix is
/// zero.
BATON_DEVICE void start_loading(OperandTile& to, const Tensor& from, int first_row, int first_col) {
  const int col = first_col + own_col();
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const int row = first_row + own_row(which);
    auto* const chunk = reinterpret_cast<uint4*>(&to[own_row(which)][own_col()]);
    if (row < static_cast<int>(from.rows) && col < static_cast<int>(from.cols)) {
      copy_async(chunk, at<std::uint16_t>(from, row, col));
    } else {
      *chunk = {};
    }
  }
}

/// Multiplies `steps` pairs of operand tiles, which `load(a, b, step)` brings, and leaves the sums
/// in shared memory. A warp has a quarter of the tile, and half of each step's k.
template <typename T, bool kTransposeA, typename Load>
BATON_DEVICE void multiply_tile(Shared& shared, int steps, bool sum_rows, Load load) {
  const int warp = threadIdx.x / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int half = warp / 4;
  const int first_row = warp % 2 * 32;
  const int first_col = warp / 2 % 2 * 32;
  const unsigned ones = std::is_same_v<T, __half> ? 0x3c003c00 : 0x3f803f80;
  const auto prefetch = [&](int step) {
    auto& stage = shared.stages[step % kStages];
    if (step < steps) load(stage.a, stage.b, step);
    group_copies();
  };
  for (int step = 0; step < kStages - 1; ++step) prefetch(step);

  float sums[2][4][4] = {};
  float row_sums[2][4] = {};
  for (int step = 0; step < steps; ++step) {
    finish_copies_but<kStages - 2>();
    __syncthreads();
    prefetch(step + kStages - 1);
    const auto& stage = shared.stages[step % kStages];
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      const int k = half * 32 + part * 16;
      unsigned a[2][4];
      unsigned b[2][4];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = first_row + 16 * i;
        ldmatrix<kTransposeA>(
            a[i], kTransposeA ? &stage.a[k + lane / 16 * 8 + lane % 8][row + lane / 8 % 2 * 8]
                              : &stage.a[row + lane % 16][k + lane / 16 * 8]);
        ldmatrix<true>(b[i], &stage.b[k + lane % 16][first_col + 16 * i + lane / 16 * 8]);
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          mma_sync<T>(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        }
        if (sum_rows && first_col == 0) mma_sync<T>(row_sums[i], a[i], ones, ones);
      }
    }
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float* const row = shared.sums[half][first_row + 8 * i + lane / 4];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const float* const pair = &sums[i / 2][j][i % 2 * 2];
      store(row + first_col + 8 * j + lane % 4 * 2, Floats<2>{{pair[0], pair[1]}});
    }
    if (first_col == 0 && lane % 4 == 0) row[kSide] = row_sums[i / 2][i % 2 * 2];
  }
  __syncthreads();
}

template <int N>
BATON_DEVICE Floats<N> total_at(const Shared& shared, int row, int col) {
  Floats<N> total = load<N>(&shared.sums[0][row][col]);
  total += load<N>(&shared.sums[1][row][col]);
  return total;
}

template <typename T>
__global__ void __launch_bounds__(kThreads, 2) narrow_gemm(const op::Gemm op) {
  Shared& shared = *dynamic_shared<Shared>();
  const int first_row = blockIdx.x * kSide;
  const int first_col = blockIdx.y * kSide;
  await_inputs();
  multiply_tile<T, false>(shared, (op.a.cols + kSide - 1) / kSide, false,
                          [&](OperandTile& a, OperandTile& b, int step) {
                            start_loading(a, op.a, first_row, step * kSide);
                            start_loading(b, op.b, step * kSide, first_col);
                          });
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const int row = first_row + own_row(which);
    if (row >= op.c.rows || first_col + own_col() >= op.c.cols) continue;
    write<T>(op.c, row, first_col + own_col(), total_at<kChunk>(shared, own_row(which), own_col()));
  }
}

/// One block's partial sum of a tile, over its split of k.
struct PartialTile {
  float4 quarters[4][kThreads];
  float bias[kSide];
};

/// The gradient of a layer's weights is [gates]^T [input, h before]. Each half is cut into tiles.
struct Gradient {
  Tensor d_gates;
  Tensor read[2];
  Tensor d_weights[2];
  Tensor d_bias;
  bool accumulate;
};

/// The grid is tiles down, by tiles across, by splits of k.
template <typename T>
__global__ void __launch_bounds__(kThreads, 2)
    narrow_gradient(const Gradient op, int steps_each, Scratch* scratch,
                    PartialTile* all_partials) {
  Shared& shared = *dynamic_shared<Shared>();
  const int input_tiles = (op.read[0].cols + kSide - 1) / kSide;
  const bool recurrent = blockIdx.y >= input_tiles;
  const Tensor read_rows = recurrent ? op.read[1] : op.read[0];
  const int first_row = blockIdx.x * kSide;
  const int first_col = (blockIdx.y - (recurrent ? input_tiles : 0)) * kSide;
  const bool has_bias = blockIdx.y == 0 && threadIdx.x < kSide;
  await_inputs();
  multiply_tile<T, true>(shared, steps_each, blockIdx.y == 0,
                         [&](OperandTile& a, OperandTile& b, int step) {
                           const int k = (blockIdx.z * steps_each + step) * kSide;
                           start_loading(a, op.d_gates, k, first_row);
                           start_loading(b, read_rows, k, first_col);
                         });

  const int tile = blockIdx.y * gridDim.x + blockIdx.x;
  PartialTile* const partials = all_partials + tile * gridDim.z;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    store(&partials[blockIdx.z].quarters[i][threadIdx.x].x,
          total_at<4>(shared, own_row(i / 2), own_col() + i % 2 * 4));
  }
  if (has_bias) partials[blockIdx.z].bias[threadIdx.x] = total_at<1>(shared, threadIdx.x, kSide)[0];
  if (!finishes_last(&scratch->finished[tile], gridDim.z)) return;

  Floats<4> totals[4];
  float bias = 0;
#pragma unroll 4
  for (unsigned split = 0; split < gridDim.z; ++split) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 x = __ldcg(&partials[split].quarters[i][threadIdx.x]);
      totals[i] += {{x.x, x.y, x.z, x.w}};
    }
    if (has_bias) bias += __ldcg(&partials[split].bias[threadIdx.x]);
  }
  const Tensor to = recurrent ? op.d_weights[1] : op.d_weights[0];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int row = first_row + own_row(i / 2);
    const int col = first_col + own_col() + i % 2 * 4;
    if (row >= to.rows || col >= to.cols) continue;
    if (op.accumulate) totals[i] += read<float, 4>(to, row, col);
    write<float>(to, row, col, totals[i]);
  }
  if (!has_bias || first_row + threadIdx.x >= op.d_bias.cols) return;
  float& d_bias = *at<float>(op.d_bias, 0, first_row + threadIdx.x);
  d_bias = op.accumulate ? d_bias + bias : bias;
}

/// Fewer steps would not pay for writing a partial sum.
constexpr int kFewestSteps = 4;

Gradient parts_of(const op::LstmWeightGradient& op, const Tensor& d_gates) {
  const op::LstmSequence& layer = op.layer;
  return {d_gates,
          {layer.input, layer.hidden.slice_rows(0, layer.input.rows)},
          {op.d_weights.slice_cols(0, layer.input.cols),
           op.d_weights.slice_cols(layer.input.cols, layer.units())},
          op.d_bias,
          op.accumulate};
}

}  // namespace

void launch_narrow(const Queue& queue, const op::Gemm& op) {
  const dim3 tiles(blocks_for(op.c.rows, kSide), blocks_for(op.c.cols, kSide));
  with_half_type(op.c.type, [&]<typename T>() {
    start(queue, narrow_gemm<T>, {tiles, kThreads, sizeof(Shared)}, op);
  });
}

void launch_narrow(const Queue& queue, const op::LstmWeightGradient& op, const Tensor& d_gates,
                   void* workspace) {
  dim3 blocks(blocks_for(d_gates.cols, kSide),
              blocks_for(op.layer.input.cols, kSide) + blocks_for(op.layer.units(), kSide));
  const unsigned steps = blocks_for(d_gates.rows, kSide);
  const unsigned splits = std::max(queue.multiprocessors / (blocks.x * blocks.y), 1U);
  const unsigned steps_each = std::max<unsigned>(blocks_for(steps, splits), kFewestSteps);
  blocks.z = blocks_for(steps, steps_each);
  with_half_type(d_gates.type, [&]<typename T>() {
    start(queue, narrow_gradient<T>, {blocks, kThreads, sizeof(Shared)}, parts_of(op, d_gates),
          steps_each, static_cast<Scratch*>(queue.scratch), static_cast<PartialTile*>(workspace));
  });
}

}  // namespace baton::cuda
