#pragma once

// What the two passes of the input-feeding loop share.
//
// A CTA group (see cta_group.cuh) keeps all of the loop's weights on the chip. Those on a
// position's critical path are in registers. The recurrent ones are in shared memory, and their
// GEMMs run while the CTA waits for a message. CTA m also attends for sentence m of the batch tile.
// So a group always has 32 CTAs, and below 512 units the last of them only attend.

#include "layers/backend/cuda/hopper/cta_group.cuh"
#include "layers/backend/cuda/hopper/kernels.h"
#include "layers/backend/cuda/kernels/tensor_cores.cuh"

namespace baton::cuda::hopper {

/// Keys and then values stay in shared memory as far as they fit.
inline constexpr int kKeptRows = 48;

struct LoopShared {
  Weights<kLoopDepth> recurrent[2];
  Operand<kLoopDepth> operand;
  SplitKSums split_k;
  alignas(8) float scores[kLongestSource];
  uint4 kept[kKeptRows][kLoopDepth / kChunk];
};
static_assert(sizeof(LoopShared) == kLoopSharedBytes);

/// 16 rows of the attention layer's weights, or of their transpose. That is too few for wgmma, so
/// each warp multiplies them with mma.sync by an eighth of k.
struct StateWeights {
  uint4 chunks[2][2];  // [which of the thread's two chunks along k][row g or g + 8]

  static BATON_DEVICE unsigned chunk_index(int which) {
    return threadIdx.x / kWarp * 8 + threadIdx.x % 4 * 2 + which;
  }

  BATON_DEVICE void load(Weights<kLoopDepth>& staged, unsigned first_row) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      chunks[i / 2][i % 2] =
          staged.chunk(first_row + threadIdx.x % kWarp / 4 + i % 2 * 8, chunk_index(i / 2));
    }
  }

  /// These weights times the operand, at the thread's CellCoord.
  template <typename T>
  BATON_DEVICE Floats<2> multiply(LoopShared& shared) const {
    Accumulator sums;
#pragma unroll
    for (int n = 0; n < kBatchTile / 8; ++n) {
      float own[4] = {};
#pragma unroll
      for (int which = 0; which < 2; ++which) {
        const auto& [upper, lower] = chunks[which];
        const uint4 b = shared.operand.chunk(8 * n + threadIdx.x % kWarp / 4, chunk_index(which));
        mma_sync<T>(own, {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
        mma_sync<T>(own, {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) sums.values[4 * n + i] = own[i];
    }
    // The four warps' partial sums lie where the four gates would.
    shared.split_k.put(sums);
    Floats<2> total;
#pragma unroll
    for (int share = 0; share < kGates; ++share)
      total += shared.split_k.of_gate(CellCoord(), share);
    return total;
  }
};

/// The sentence that a CTA attends for. Where the threads share a row out, each has the pair of
/// units at `unit`.
template <typename T>
struct Attention {
  const op::Memory& memory;
  LoopShared& shared;
  int sentence;
  int length;
  float gain;
  unsigned unit = 2 * threadIdx.x;
  unsigned offset = word_offset(blockIdx.x, unit);

  BATON_DEVICE Attention(const op::Memory& source, LoopShared& shared_memory, int first_sentence)
      : memory(source), shared(shared_memory), sentence(first_sentence + blockIdx.x) {
    length = present() ? *at<int>(memory.lengths, 0, sentence) : 0;
    gain = *at<float>(memory.score_weights, 0);
    for (int row = threadIdx.x / kWarp; row < min(2 * length, kKeptRows); row += kWarps) {
      const uint4* from = row < length ? global_row(false, row) : global_row(true, row - length);
      for (int i = threadIdx.x % kWarp; i * kChunk < units(); i += kWarp) {
        copy_async(&shared.kept[row][i ^ swizzle(row)], from + i);
      }
    }
  }

  BATON_DEVICE int batch() const { return memory.lengths.cols; }
  BATON_DEVICE int units() const { return memory.keys.cols; }
  BATON_DEVICE bool present() const { return sentence < batch(); }
  BATON_DEVICE bool has_unit() const { return unit < units(); }

  /// shared.scores[s] = factor x the sentence's row of the operand x row s of the keys or the
  /// values, behind a barrier. A warp takes eight positions, as the columns of an MMA.
  BATON_DEVICE void score(bool values, float factor) const {
    constexpr int kPanelsAtOnce = 4;
    const unsigned q = threadIdx.x % 4;
#pragma unroll 1
    for (int first = threadIdx.x / kWarp * 8; first < length; first += kWarps * 8) {
      const Row row = row_at(values, first + threadIdx.x % kWarp / 4);
      const uint4* const halves[] = {row.chunk(q), row.chunk(q + 4)};
      const uint4* const vector[] = {&shared.operand.chunk(blockIdx.x, q),
                                     &shared.operand.chunk(blockIdx.x, q + 4)};
      float sums[2][4] = {};
#pragma unroll 1
      for (int panel = 0; panel * 64 < units(); panel += kPanelsAtOnce) {
        uint4 chunks[2 * kPanelsAtOnce] = {};
#pragma unroll
        for (int i = 0; i < 2 * kPanelsAtOnce; ++i) {
          if ((panel + i / 2) * 64 < units()) chunks[i] = halves[i % 2][(panel + i / 2) * 8];
        }
#pragma unroll
        for (int i = 0; i < 2 * kPanelsAtOnce; ++i) {
          const uint4 x = vector[i % 2][(panel + i / 2) * kBatchTile * 8];
          mma_sync<T>(sums[0], {x.x, x.x, x.y, x.y}, chunks[i].x, chunks[i].y);
          mma_sync<T>(sums[1], {x.z, x.z, x.w, x.w}, chunks[i].z, chunks[i].w);
        }
      }
      if (threadIdx.x % kWarp >= 4) continue;
      store(&shared.scores[first + 2 * q],
            Floats<2>{{factor * (sums[0][0] + sums[1][0]), factor * (sums[0][1] + sums[1][1])}});
    }
    __syncthreads();
  }

  /// Combines `term(s)` over the sentence, in each warp.
  template <typename Term, typename Combine>
  BATON_DEVICE float over_positions(float start, Term term, Combine combine) const {
#pragma unroll 1
    for (int s = threadIdx.x % kWarp; s < length; s += kWarp) start = combine(start, term(s));
    return warp_reduce(start, combine);
  }

  /// The sum of `factor(s)` times row s of the keys or the values, at the thread's units.
  ///
  /// An MMA pairs neighbours along k, but here the neighbours are two units. So k is a position
  /// and a unit of the pair, and a column of the B operand has the factors for one of the two.
  template <typename Factor>
  BATON_DEVICE Floats<2> weigh(bool values, Factor factor) const {
    if (!has_unit()) return {};  // Whole warps, as the units are a multiple of 64.
    const int q = threadIdx.x % 4;
    float sums[2][4] = {};
#pragma unroll 1
    for (int first = 0; first < length; first += kWarp) {
      uint4 chunks[kWarp / 4];
#pragma unroll
      for (int i = 0; i < kWarp / 4; ++i) {
        chunks[i] = *row_at(values, first + 4 * i + q).chunk(threadIdx.x / 4);
      }
      const int own = first + threadIdx.x % kWarp;
      const unsigned own_factor = pack<T>(own < length ? factor(own) : 0, 0);
#pragma unroll
      for (int i = 0; i < kWarp / 4; i += 2) {
        const auto column = [&](int which) {
          return __shfl_sync(kAllLanes, own_factor, 4 * which + q) << threadIdx.x / 4 % 2 * 16;
        };
        const unsigned b[] = {column(i), column(i + 1)};
        const uint4 &x = chunks[i], &y = chunks[i + 1];
        mma_sync<T>(sums[0], {x.x, x.y, y.x, y.y}, b[0], b[1]);
        mma_sync<T>(sums[1], {x.z, x.w, y.z, y.w}, b[0], b[1]);
      }
    }
    const auto pick = [&](int i) {
      return q < 2 ? (q == 0 ? sums[0][i] : sums[0][2 + i]) : q == 2 ? sums[1][i] : sums[1][2 + i];
    };
    return {{pick(0), pick(1)}};
  }

 private:
  static constexpr int kWarps = kThreads / kWarp;

  /// Spreads neighbouring rows over the banks of shared memory.
  static BATON_DEVICE unsigned swizzle(unsigned row) {
    return row % 2 * 4 + (row & 2);
  }

  struct Row {
    const uint4* chunks;
    unsigned swizzle;

    BATON_DEVICE const uint4* chunk(unsigned index) const { return chunks + (index ^ swizzle); }
  };

  BATON_DEVICE const uint4* global_row(bool values, int position) const {
    return reinterpret_cast<const uint4*>(
        at32<T>(values ? memory.values : memory.keys, position * batch() + sentence, 0));
  }

  /// Positions past the sentence's end give its last row.
  BATON_DEVICE Row row_at(bool values, int position) const {
    position = min(position, length - 1);
    const int row = values ? length + position : position;
    return row < kKeptRows ? Row{shared.kept[row], swizzle(row)}
                           : Row{global_row(values, position), 0};
  }
};

/// Dropout on one sentence, with all that it needs from memory read beforehand.
class SentenceDropout {
 public:
  BATON_DEVICE SentenceDropout(const Dropout& dropout, int sentence) : dropout_(dropout) {
    if (dropout.rate == 0 || sentence >= dropout.batch) return;
    step_.dropout_key = dropout.step->dropout_key;
    sentence_ = dropout.sentences[sentence];
  }

  /// The factors of a pair of units, worked out before the wait for what they multiply.
  BATON_DEVICE Floats<2> factors(int position, int unit) const {
    Dropout own = dropout_;
    own.step = &step_;
    own.sentences = &sentence_;
    own.batch = 1;
    Floats<2> pair = drop(Floats<2>{{1, 1}}, own.row(position), unit);
    pin(pair.values);
    return pair;
  }

 private:
  const Dropout& dropout_;
  StepInputs step_;
  std::int32_t sentence_ = 0;
};

BATON_DEVICE Floats<2> times(const Floats<2>& a, const Floats<2>& b) {
  return {{a[0] * b[0], a[1] * b[1]}};
}

/// What a thread of either pass knows and holds.
template <int kMessages>
class LoopThread {
 protected:
  BATON_DEVICE LoopThread(const fused::Loop& loop, unsigned* mailbox_words, int first_tile)
      : loop_(loop),
        mailbox_(mailbox_words, blockIdx.y),
        first_sentence_((first_tile + blockIdx.y) * kBatchTile) {}

  BATON_DEVICE int batch() const { return loop_.memory.lengths.cols; }
  BATON_DEVICE int time() const { return static_cast<int>(loop_.outputs.rows) / batch(); }
  BATON_DEVICE int units() const { return loop_.outputs.cols; }
  BATON_DEVICE bool has_units() const { return blockIdx.x * kOwnUnits < units(); }
  /// The sentence of the thread's CellCoord.
  BATON_DEVICE int sentence() const { return first_sentence_ + coord_.sentence; }
  BATON_DEVICE bool present() const { return sentence() < batch(); }

  const fused::Loop& loop_;
  const Mailbox<kLoopDepth, kMessages> mailbox_;
  LoopShared& shared_ = shared_as<LoopShared>();
  const int first_sentence_;
  const CellCoord coord_;
  /// The weights of the context, and of the lower layer's output.
  Fragments<kLoopDepth / 2> fed_[2];
  StateWeights state_weights_;
};

/// Calls `launch(grid, mailbox, first_slab)` until every batch tile has had a CTA group.
template <typename Launch>
void for_launches(const Queue& queue, const fused::Loop& loop, int messages, const Launch& launch) {
  const std::int64_t batch_tiles = ceil_div<std::int64_t>(loop.memory.batch(), kBatchTile);
  const std::int64_t most = loop_groups(queue);
  for (std::int64_t first = 0; first < batch_tiles; first += most) {
    const std::int64_t groups = std::min(most, batch_tiles - first);
    launch(Grid{dim3(kBatchTile, groups), kThreads, sizeof(LoopShared), true},
           open_mailbox(queue, {groups, messages, kLoopDepth, loop.outputs.cols}), first);
  }
}

}  // namespace baton::cuda::hopper
