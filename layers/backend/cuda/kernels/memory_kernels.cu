// The parts of attention that lie outside the decoder's loop.

#include "layers/backend/cuda/kernels/weighted_rows.cuh"

namespace baton::cuda {
namespace {

constexpr int kWarps = 8;   // Warps, which share the source positions out.
constexpr int kAtOnce = 4;  // Positions that a thread sums for at a time.

/// A block for each sentence and run of columns: of the keys if blockIdx.z is 0, else of the
/// values.
template <typename T, int N, bool kAdditive>
__global__ void __launch_bounds__(kWarp* kWarps) memory_backward(const op::MemoryBackward op) {
  __shared__ float shares[kWarps][kWarp * N];
  const int sentence = blockIdx.x;
  const int col = (blockIdx.y * kWarp + threadIdx.x) * N;
  const bool keys = blockIdx.z == 0;
  const Tensor& factors = keys ? op.d_scores : op.alignments;
  const Tensor& vectors = keys ? op.queries : op.d_contexts;
  const Tensor& result = keys ? op.d_keys : op.d_values;
  const int batch = op.memory.lengths.cols;
  const int padded_length = factors.cols;
  await_inputs();
  const int length = *at<int>(op.memory.lengths, 0, sentence);

  Floats<N> d_weights;
  for (int first = threadIdx.y * kAtOnce; first < padded_length && col < result.cols;
       first += kWarps * kAtOnce) {
    Floats<N> key[kAtOnce];
    Floats<N> sums[kAtOnce];
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) {
      if (keys && first + r < length) {
        key[r] = read<T, N>(op.memory.keys, (first + r) * batch + sentence, col);
      }
    }
#pragma unroll 4
    for (int row = sentence; row < (first < length ? vectors.rows : 0); row += batch) {
      const Floats<N> x = load<N>(at<T>(vectors, row, col));
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        const float factor = first + r < length ? *at<float>(factors, row, first + r) : 0;
#pragma unroll
        for (int i = 0; i < N; ++i) {
          if (kAdditive && keys) {
            const float squashed = tanh_for<T>(key[r][i] + x[i]);
            sums[r][i] += factor * (1 - squashed * squashed);
            d_weights[i] += factor * squashed;
          } else {
            sums[r][i] += factor * x[i];
          }
        }
      }
    }
    const Floats<N> weights = keys ? read<float, N>(op.memory.score_weights, 0, col) : Floats<N>();
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (!kAdditive) d_weights[i] += key[r][i] * sums[r][i];
        if (keys) sums[r][i] *= weights[i];
      }
      if (first + r < padded_length) write<T>(result, (first + r) * batch + sentence, col, sums[r]);
    }
  }
  if (!keys) return;

#pragma unroll
  for (int i = 0; i < N; ++i) shares[threadIdx.y][i * kWarp + threadIdx.x] = d_weights[i];
  __syncthreads();
  if (threadIdx.y != 0 || col >= result.cols) return;
  for (int warp = 1; warp < kWarps; ++warp) {
#pragma unroll
    for (int i = 0; i < N; ++i) d_weights[i] += shares[warp][i * kWarp + threadIdx.x];
  }
  write<float>(op.d_score_weights, sentence, col, d_weights);
}

constexpr int kGemmWarps = 4;

/// The same on the tensor cores, for the values and for multiplicative keys. The values come first
/// in the grid, so that it can leave the keys out.
template <typename T>
__global__ void __launch_bounds__(kWarp* kGemmWarps)
    memory_backward_mma(const op::MemoryBackward op) {
  using Weighted = WeightedRows<T>;
  constexpr int N = kChunk;
  const int sentence = blockIdx.x;
  const int first_col = (blockIdx.y * kGemmWarps + threadIdx.x / kWarp) * kWarpCols;
  const bool keys = blockIdx.z == 1;
  const Tensor factors = keys ? op.d_scores : op.alignments;
  const Tensor vectors = keys ? op.queries : op.d_contexts;
  const Tensor result = keys ? op.d_keys : op.d_values;
  const int batch = op.memory.lengths.cols;
  const int time = static_cast<int>(vectors.rows) / batch;
  await_inputs();
  if (first_col >= result.cols) return;
  const int length = *at<int>(op.memory.lengths, 0, sentence);

  Floats<N> d_weights[2];
  for (int first = 0; first < factors.cols; first += Weighted::kSets) {
    const Weighted sums(
        first < length ? time : 0,
        [&](int t) { return at<T>(vectors, t * batch + sentence, first_col); },
        [&](int set, int t) {
          return first + set < length ? *at<float>(factors, t * batch + sentence, first + set) : 0;
        });
#pragma unroll
    for (int part = 0; part < Weighted::kParts; ++part) {
      const int position = first + Weighted::set_of(part);
      const int col = first_col + Weighted::col_of(part);
      Floats<N> sum = sums.part(part);
      if (keys && position < length) {
        const Floats<N> key = load<N>(at<T>(op.memory.keys, position * batch + sentence, col));
        const Floats<N> weights = load<N>(at<float>(op.memory.score_weights, 0, col));
#pragma unroll
        for (int i = 0; i < N; ++i) {
          d_weights[part % 2][i] += key[i] * sum[i];
          sum[i] *= weights[i];
        }
      }
      if (position < factors.cols) write<T>(result, position * batch + sentence, col, sum);
    }
  }
  if (!keys) return;
#pragma unroll
  for (int part = 0; part < 2; ++part) {
#pragma unroll
    for (float& share : d_weights[part].values) {
      for (int step = 4; step < kWarp; step *= 2) share += __shfl_xor_sync(kAllLanes, share, step);
    }
    if (threadIdx.x % kWarp >= 4) continue;
    write<float>(op.d_score_weights, sentence, first_col + Weighted::col_of(part), d_weights[part]);
  }
}

constexpr int kThreads = 256;

/// The factors of the score weights, with 1 for what is absent. A whole block makes one.
template <typename T>
struct Factors {
  const Tensor& direction;
  float gain = 1;
  float inverse_norm = 1;
  bool normed;

  BATON_DEVICE Factors(const Tensor& direction_tensor, const Tensor& gain_tensor)
      : direction(direction_tensor), normed(direction.data && gain_tensor.data) {
    if (gain_tensor.data != nullptr) gain = read<T, 1>(gain_tensor, 0, 0)[0];
    if (!normed) return;
    float squares = 0;
    for (int i = threadIdx.x; i < direction.cols; i += kThreads) squares += unit(i) * unit(i);
    inverse_norm = 1 / sqrtf(block_reduce(squares, Plus()));
  }

  BATON_DEVICE float unit(int i) const {
    return direction.data != nullptr ? read<T, 1>(direction, 0, i)[0] * inverse_norm : 1;
  }
};

template <typename T>
__global__ void score_weights(const op::ScoreWeights op) {
  await_inputs();
  const Factors<T> factors(op.direction, op.gain);
  for (int i = threadIdx.x; i < op.weights.cols; i += kThreads) {
    *at<float>(op.weights, 0, i) = factors.gain * factors.unit(i);
  }
}

template <typename T>
__global__ void score_weights_backward(const op::ScoreWeightsBackward op) {
  await_inputs();
  const Factors<T> factors(op.direction, op.gain);
  const float* d_weights = at<float>(op.d_weights, 0);
  const auto emit = [&](float* to, float value) { *to = op.accumulate ? *to + value : value; };
  float along = 0;
  for (int i = threadIdx.x; i < op.d_weights.cols; i += kThreads) {
    along += d_weights[i] * factors.unit(i);
  }
  along = block_reduce(along, Plus());
  if (op.gain.data != nullptr && threadIdx.x == 0) emit(at<float>(op.d_gain, 0), along);
  for (int i = threadIdx.x; i < op.direction.cols; i += kThreads) {
    const float across = d_weights[i] - (factors.normed ? along * factors.unit(i) : 0);
    emit(at<float>(op.d_direction, 0, i), factors.gain * factors.inverse_norm * across);
  }
}

}  // namespace

void launch(const Queue& queue, const op::MemoryBackward& op) {
  const op::Memory& memory = op.memory;
  const std::int64_t cols = op.d_keys.cols > op.d_values.cols ? op.d_keys.cols : op.d_values.cols;
  const bool use_mma = queue.has_mma(op.queries.type) && op.d_keys.cols % kWarpCols == 0 &&
                       op.d_values.cols % kWarpCols == 0 &&
                       aligned(kChunk, {memory.keys, memory.score_weights, op.queries,
                                        op.d_contexts, op.d_keys, op.d_values, op.d_score_weights});
  if (use_mma) {
    with_half_type(op.queries.type, [&]<typename T>() {
      const dim3 blocks(memory.batch(), blocks_for(cols, kGemmWarps * kWarpCols),
                        memory.additive ? 1 : 2);
      start(queue, memory_backward_mma<T>, {blocks, kWarp * kGemmWarps}, op);
    });
    if (!memory.additive) return;
  }
  with_vectors<4>(
      op.queries.type,
      {memory.keys, memory.score_weights, op.queries, op.d_contexts, op.d_keys, op.d_values,
       op.d_score_weights},
      [&]<typename T, int N>() {
        start(queue, memory.additive ? memory_backward<T, N, true> : memory_backward<T, N, false>,
              {dim3(memory.batch(), blocks_for(cols, kWarp * N), use_mma ? 1 : 2),
               dim3(kWarp, kWarps)},
              op);
      });
}

void launch(const Queue& queue, const op::ScoreWeights& op) {
  with_type((op.direction ? op.direction : op.gain).type, [&]<typename T>() {
    start(queue, score_weights<T>, {1, kThreads}, op);
  });
}

void launch(const Queue& queue, const op::ScoreWeightsBackward& op) {
  with_type((op.direction ? op.direction : op.gain).type, [&]<typename T>() {
    start(queue, score_weights_backward<T>, {1, kThreads}, op);
  });
}

}  // namespace baton::cuda
