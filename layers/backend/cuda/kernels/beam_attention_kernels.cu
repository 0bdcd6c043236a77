// Multiplicative attention in a beam search. A block takes up to 16 hypotheses of one sentence as
// the rows of both GEMMs, so it reads the keys and the values once for all of them.

#include "layers/backend/cuda/kernels/weighted_rows.cuh"

namespace baton::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;

using gpu::beams::kRows;
using gpu::beams::kSpan;
using gpu::beams::Layout;

template <typename T>
class Hypotheses {
 public:
  BATON_DEVICE Hypotheses(const op::Attend& op, const Layout& layout, int beam)
      : op_(op),
        layout_(layout),
        first_row_(blockIdx.x * beam + blockIdx.y * kRows),
        rows_(min(kRows, beam - static_cast<int>(blockIdx.y) * kRows)),
        length_(*at<int>(op.memory.lengths, 0, blockIdx.x)) {}

  /// The logits have pushed the memory out of the cache. Loaded piece by piece, a long sentence
  /// would wait for DRAM a dozen times.
  BATON_DEVICE void prefetch(const Tensor& memory) const {
    constexpr int kChunksInSector = 2;
    for (int position = warp_; position < length_; position += kWarps) {
      const uint4* const row = chunks(memory, position);
      for (int i = threadIdx.x % kWarp * kChunksInSector; i * kChunk < memory.cols;
           i += kWarp * kChunksInSector) {
        prefetch_to_l2(row + i);
      }
    }
  }

  BATON_DEVICE void run() const {
    load_queries();
    __syncthreads();
    for (int first = warp_ * 8; first < length_; first += kWarps * 8) score(first);
    __syncthreads();
    for (int row = warp_; row < kRows; row += kWarps) normalize(row);
    __syncthreads();
    for (int col = warp_ * kWarpCols; col < op_.context.cols; col += kWarps * kWarpCols) {
      weigh(col);
    }
  }

 private:
  using Weighted = WeightedRows<T>;

  /// The queries times the score weights, rounded, and behind them what the rounding lost.
  BATON_DEVICE T* queries(int row) const {
    return dynamic_shared<T>() + row * layout_.query_stride;
  }

  /// Scores, and then their softmax.
  BATON_DEVICE float* weights(int row) const {
    return reinterpret_cast<float*>(queries(2 * kRows)) + row * layout_.weight_stride;
  }

  /// Positions past the sentence's end give its last row.
  BATON_DEVICE const uint4* chunks(const Tensor& memory, int position) const {
    return reinterpret_cast<const uint4*>(
        at<T>(memory, min(position, length_ - 1) * op_.memory.lengths.cols + blockIdx.x));
  }

  BATON_DEVICE void load_queries() const {
    const int each = op_.query.cols / kChunk;
#pragma unroll 4
    for (int i = threadIdx.x; i < kRows * each; i += kThreads) {
      const int row = i / each;
      const int col = i % each * kChunk;
      Floats<kChunk> x;
      if (row < rows_) x = load<kChunk>(at<T>(op_.query, first_row_ + row, col));
      const Floats<kChunk> w = load<kChunk>(at<float>(op_.memory.score_weights, 0, col));
      Floats<kChunk> lost;
#pragma unroll
      for (int j = 0; j < kChunk; ++j) {
        x[j] *= w[j];
        lost[j] = x[j] - static_cast<float>(static_cast<T>(x[j]));
      }
      store(queries(row) + col, x);
      store(queries(kRows + row) + col, lost);
    }
  }

  /// Eight positions, as the columns of an MMA.
  BATON_DEVICE void score(int first) const {
    constexpr int kAtOnce = 8;
    const uint4* const keys = chunks(op_.memory.keys, first + g_) + q_;
    const int spans = op_.query.cols / kSpan;
    float sums[2][4] = {};
    for (int span = 0; span < spans; span += kAtOnce) {
      uint4 b[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) b[i] = keys[min(span + i, spans - 1) * 4];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (span + i >= spans) break;
#pragma unroll
        for (int part = 0; part < 2; ++part) {
          const auto own = [&](int row) {
            return reinterpret_cast<const uint4*>(queries(part * kRows + row))[(span + i) * 4 + q_];
          };
          const uint4 upper = own(g_);
          const uint4 lower = own(g_ + 8);
          mma_sync<T>(sums[part], {upper.x, lower.x, upper.y, lower.y}, b[i].x, b[i].y);
          mma_sync<T>(sums[part], {upper.z, lower.z, upper.w, lower.w}, b[i].z, b[i].w);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      weights(g_ + i / 2 * 8)[first + 2 * q_ + i % 2] = sums[0][i] + sums[1][i];
    }
  }

  BATON_DEVICE void normalize(int row) const {
    float* const own = weights(row);
    const int lane = threadIdx.x % kWarp;
    float top = -INFINITY;
    for (int s = lane; s < length_; s += kWarp) top = fmaxf(top, own[s]);
    top = warp_reduce(top, Larger());
    float sum = 0;
    for (int s = lane; s < length_; s += kWarp) sum += own[s] = __expf(own[s] - top);
    sum = warp_reduce(sum, Plus());
    for (int s = lane; row < rows_ && s < op_.alignment.cols; s += kWarp) {
      *at<float>(op_.alignment, first_row_ + row, s) = own[s] = s < length_ ? own[s] / sum : 0;
    }
  }

  /// A warp's columns of the contexts.
  BATON_DEVICE void weigh(int first_col) const {
    Packed<T, kChunk> addends[Weighted::kParts] = {};
#pragma unroll
    for (int i = 0; i < Weighted::kParts; ++i) {
      if (Weighted::set_of(i) >= rows_) continue;
      addends[i] = fetch<T, kChunk>(op_.addend, first_row_ + Weighted::set_of(i),
                                    first_col + Weighted::col_of(i));
    }
    const Weighted sums(
        length_, [&](int s) { return chunks(op_.memory.values, s) + first_col / kChunk; },
        [&](int row, int s) { return weights(row)[s]; });
#pragma unroll
    for (int i = 0; i < Weighted::kParts; ++i) {
      if (Weighted::set_of(i) >= rows_) continue;
      Floats<kChunk> context = widen(addends[i]);
      context += sums.part(i);
      write<T>(op_.context, first_row_ + Weighted::set_of(i), first_col + Weighted::col_of(i),
               context);
    }
  }

  const op::Attend& op_;
  const Layout& layout_;
  const int first_row_;
  const int rows_;
  const int length_;
  const int warp_ = threadIdx.x / kWarp;
  const int g_ = threadIdx.x % kWarp / 4;  // As in tensor_cores.cuh.
  const int q_ = threadIdx.x % 4;
};

template <typename T>
__global__ void __launch_bounds__(kThreads, 2)
    attend_beams(const op::Attend op, const Layout layout, int beam) {
  const Hypotheses<T> hypotheses(op, layout, beam);
  hypotheses.prefetch(op.memory.keys);
  hypotheses.prefetch(op.memory.values);
  await_inputs();
  hypotheses.run();
}

}  // namespace

void launch_beams(const Queue& queue, const op::Attend& op) {
  const Layout layout(op.memory);
  const std::int64_t beam = op.query.rows / op.memory.batch();
  const Grid grid{dim3(op.memory.batch(), blocks_for(beam, kRows)), kThreads, layout.bytes()};
  with_half_type(op.query.type,
                 [&]<typename T>() { start(queue, attend_beams<T>, grid, op, layout, beam); });
}

}  // namespace baton::cuda
