// Attention at one position, forward and back: a block for each query.

#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;

/// One sentence's keys or values, in global or in shared memory.
template <typename T>
struct Rows {
  const T* first;
  std::int64_t stride;
  int cols;

  BATON_DEVICE const T* operator[](int position) const { return first + position * stride; }
};

/// What a block reads of the memory, and its shared arrays.
template <typename T>
struct Sentence {
  int length;
  Rows<T> keys;
  Rows<T> values;
  float* scores;   // [source length]
  float* weights;  // [source length]
  T* vector;       // [value width]

  /// With `staged`, the keys and values are copied to shared memory. They do not change during the
  /// decoder's loop, so that happens while the kernel in front is still running.
  BATON_DEVICE Sentence(const op::Memory& memory, int index, int padded_length, bool staged) {
    length = *at<int>(memory.lengths, 0, index);
    const auto rows_of = [&](const Tensor& all) {
      return Rows<T>{at<T>(all, index), all.stride * memory.lengths.cols,
                     static_cast<int>(all.cols)};
    };
    keys = rows_of(memory.keys);
    values = rows_of(memory.values);
    scores = dynamic_shared<float>();
    weights = scores + padded_length;
    vector = reinterpret_cast<T*>(weights + padded_length);
    if (!staged) return;
    T* to = vector + values.cols;
    stage(keys, to);
    stage(values, to + length * keys.cols);
  }

  BATON_DEVICE void stage(Rows<T>& rows, T* to) const {
    constexpr int kPiece = 16 / sizeof(T);
    for (int position = threadIdx.x / kWarp; position < length; position += kWarps) {
      for (int col = threadIdx.x % kWarp * kPiece; col < rows.cols; col += kWarp * kPiece) {
        copy_async(to + position * rows.cols + col, rows[position] + col);
      }
    }
    rows.first = to;
    rows.stride = rows.cols;
  }
};

/// results[s] = the sum over columns of w x rows[s], or of w tanh(rows[s] + x). A warp takes a few
/// rows at a time, so that it reads x and w once for all of them.
template <typename T, int N, bool kAdditive>
BATON_DEVICE void score_rows(const Rows<T>& rows, int length, const T* x, const float* w,
                             float* results) {
  constexpr int kAtOnce = 4;
  for (int first = threadIdx.x / kWarp; first < length; first += kWarps * kAtOnce) {
    float sums[kAtOnce] = {};
#pragma unroll 2
    for (int col = threadIdx.x % kWarp * N; col < rows.cols; col += kWarp * N) {
      Floats<N> xs = load<N>(x + col);
      const Floats<N> ws = w != nullptr ? load<N>(w + col) : Floats<N>();
      if (!kAdditive && w != nullptr) {
#pragma unroll
        for (int i = 0; i < N; ++i) xs[i] *= ws[i];
      }
#pragma unroll
      for (int r = 0; r < kAtOnce; ++r) {
        if (first + r * kWarps >= length) break;
        const Floats<N> row = load<N>(rows[first + r * kWarps] + col);
#pragma unroll
        for (int i = 0; i < N; ++i) {
          sums[r] += kAdditive ? ws[i] * tanh_for<T>(row[i] + xs[i]) : xs[i] * row[i];
        }
      }
    }
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) sums[r] = warp_reduce(sums[r], Plus());
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) {
      const int position = first + r * kWarps;
      if (threadIdx.x % kWarp == 0 && position < length) results[position] = sums[r];
    }
  }
}

/// Combines `term(s)` over a sentence. Each warp does it for itself, which saves a barrier.
template <typename Term, typename Combine>
BATON_DEVICE float over_positions(int length, float start, Term term, Combine combine) {
  for (int s = threadIdx.x % kWarp; s < length; s += kWarp) start = combine(start, term(s));
  return warp_reduce(start, combine);
}

template <typename T, int N, bool kAdditive>
__global__ void __launch_bounds__(kThreads)
    attend(const op::Attend op, int beam, int padded_length, bool staged) {
  constexpr int M = N > 1 ? 2 : 1;  // Columns for each thread, where threads share a row.
  const int row = blockIdx.x;
  const Sentence<T> sentence(op.memory, row / beam, padded_length, staged);
  const int length = sentence.length;
  const RowMask mask = op.dropout.row(row);
  finish_copies();
  __syncthreads();
  await_inputs();
  let_next_start();

  const int own_col = threadIdx.x * M;
  Packed<T, M> own_addend{};
  if (own_col < op.context.cols) own_addend = fetch<T, M>(op.addend, row, own_col);
  score_rows<T, N, kAdditive>(sentence.keys, length, at<T>(op.query, row),
                              at<float>(op.memory.score_weights, 0), sentence.scores);
  __syncthreads();
  const float* scores = sentence.scores;
  const float top = over_positions(
      length, -INFINITY, [&](int s) { return scores[s]; }, Larger());
  const float sum = over_positions(
      length, 0, [&](int s) { return __expf(scores[s] - top); }, Plus());
  for (int s = threadIdx.x; s < op.alignment.cols; s += kThreads) {
    const float weight = s < length ? __expf(scores[s] - top) / sum : 0;
    *at<float>(op.alignment, row, s) = sentence.weights[s] = weight;
  }
  __syncthreads();

  for (int col = own_col; col < op.context.cols; col += kThreads * M) {
    Floats<M> context = widen(col == own_col ? own_addend : fetch<T, M>(op.addend, row, col));
#pragma unroll 8
    for (int s = 0; s < length; ++s) {
      const Floats<M> value = load<M>(sentence.values[s] + col);
#pragma unroll
      for (int i = 0; i < M; ++i) context[i] += sentence.weights[s] * value[i];
    }
    write<T>(op.context, row, col, context);
    write<T>(op.dropped, row, col, drop(context, mask, col));
  }
}

template <typename T, int N, bool kAdditive>
__global__ void __launch_bounds__(kThreads)
    attend_backward(const op::AttendBackward op, int padded_length, bool staged) {
  constexpr int M = N > 1 ? 2 : 1;
  const int row = blockIdx.x;
  const Sentence<T> sentence(op.memory, row, padded_length, staged);
  const int length = sentence.length;
  const RowMask mask = op.dropout.row(row);
  finish_copies();
  await_inputs();
  let_next_start();

  // Everything that comes from global memory is loaded at once, to wait for it only once.
  const int own_col = threadIdx.x * M;
  const auto operands = [&](int col) {
    struct {
      Packed<T, M> query, addend;
      Packed<float, M> weights;
    } loaded{};
    if (col >= op.query.cols) return loaded;
    loaded = {fetch<T, M>(op.query, row, col), fetch<T, M>(op.addend, row, col),
              fetch<float, M>(op.memory.score_weights, 0, col)};
    return loaded;
  };
  const auto own = operands(own_col);
  const float own_weight = threadIdx.x < length ? *at<float>(op.alignment, row, threadIdx.x) : 0;
  for (int col = own_col; col < op.d_context.cols; col += kThreads * M) {
    Floats<M> d_context = read<T, M>(op.d_context, row, col);
    d_context += drop(read<T, M>(op.d_dropped, row, col), mask, col);
    write<T>(op.d_context, row, col, d_context);
    store(sentence.vector + col, d_context);
  }
  for (int s = threadIdx.x; s < length; s += kThreads) {
    sentence.weights[s] = s < kThreads ? own_weight : *at<float>(op.alignment, row, s);
  }
  __syncthreads();
  score_rows<T, N, false>(sentence.values, length, sentence.vector, nullptr, sentence.scores);
  __syncthreads();
  const float mean = over_positions(
      length, 0, [&](int s) { return sentence.weights[s] * sentence.scores[s]; }, Plus());
  const auto d_score = [&](int s) { return sentence.weights[s] * (sentence.scores[s] - mean); };
  for (int s = threadIdx.x; s < op.d_scores.cols; s += kThreads) {
    *at<float>(op.d_scores, row, s) = s < length ? d_score(s) : 0;
  }

  for (int col = own_col; col < op.query.cols; col += kThreads * M) {
    const auto loaded = col == own_col ? own : operands(col);
    const Floats<M> query = widen(loaded.query);
    Floats<M> sum;
#pragma unroll 8
    for (int s = 0; s < length; ++s) {
      const Floats<M> key = load<M>(sentence.keys[s] + col);
#pragma unroll
      for (int i = 0; i < M; ++i) {
        const float squashed = kAdditive ? tanh_for<T>(key[i] + query[i]) : 0;
        sum[i] += d_score(s) * (kAdditive ? 1 - squashed * squashed : key[i]);
      }
    }
    Floats<M> d_query = widen(loaded.addend);
#pragma unroll
    for (int i = 0; i < M; ++i) d_query[i] += loaded.weights.values[i] * sum[i];
    write<T>(op.d_query, row, col, d_query);
  }
}

/// A block for each row.
__global__ void __launch_bounds__(kThreads) mean_of_heads(const op::MeanOfHeads op) {
  const int length = op.mean.cols;
  const int heads = op.alignments.cols / length;
  await_inputs();
  for (int s = threadIdx.x; s < length; s += kThreads) {
    float sum = 0;
    for (int h = 0; h < heads; ++h) sum += *at<float>(op.alignments, blockIdx.x, h * length + s);
    *at<float>(op.mean, blockIdx.x, s) = sum / heads;
  }
}

struct LaunchShape {
  int padded_length;
  bool staged;
  Grid grid;
};

/// Staging pays when all blocks run at once, with room beside them for the kernel in front.
LaunchShape launch_shape(const Queue& queue, const op::Memory& memory, std::int64_t rows,
                         bool vectors) {
  const auto padded_length = static_cast<int>(round_up<std::int64_t>(memory.length(), 4));
  const std::size_t element = size_of(memory.keys.type);
  const std::size_t plain = 2 * padded_length * sizeof(float) + memory.values.cols * element;
  const std::size_t full =
      plain + memory.length() * (memory.keys.cols + memory.values.cols) * element;
  const bool staged = vectors && rows <= queue.multiprocessors && full <= queue.shared_bytes;
  return {padded_length, staged, {static_cast<unsigned>(rows), kThreads, staged ? full : plain}};
}

}  // namespace

void launch(const Queue& queue, const op::MeanOfHeads& op) {
  start(queue, mean_of_heads, {static_cast<unsigned>(op.mean.rows), kThreads}, op);
}

void launch(const Queue& queue, const op::Attend& op) {
  const op::Memory& memory = op.memory;
  with_vectors<8>(op.query.type,
                  {memory.keys, memory.values, memory.score_weights, op.query, op.addend,
                   op.context, op.dropped},
                  [&]<typename T, int N>() {
                    const LaunchShape shape = launch_shape(queue, memory, op.query.rows, N > 1);
                    start(queue, memory.additive ? attend<T, N, true> : attend<T, N, false>,
                          shape.grid, op, op.query.rows / memory.batch(), shape.padded_length,
                          shape.staged);
                  });
}

void launch(const Queue& queue, const op::AttendBackward& op) {
  const op::Memory& memory = op.memory;
  with_vectors<8>(
      op.query.type,
      {memory.keys, memory.values, memory.score_weights, op.query, op.d_context, op.d_dropped,
       op.addend, op.d_query},
      [&]<typename T, int N>() {
        const LaunchShape shape = launch_shape(queue, memory, op.query.rows, N > 1);
        start(queue, memory.additive ? attend_backward<T, N, true> : attend_backward<T, N, false>,
              shape.grid, op, shape.padded_length, shape.staged);
      });
}

}  // namespace baton::cuda
