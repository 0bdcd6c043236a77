#pragma once

// What the persistent kernels, which keep an LSTM's weights on the chip, have in common.
//
// A CTA group is a row of the grid. It holds one copy of the weights, and takes a batch tile of 32
// sentences through all positions. It is not a thread block cluster: its CTAs meet only in the
// mailbox (mailbox.cuh). CTA m has the cells of units 16m to 16m + 15, two for each thread.
//
// Forward, a CTA multiplies a whole message of inputs by the 64 rows of its units' gates. Backward,
// it multiplies the gradient of one gate by 64 columns of that gate's weights, so that it again
// reads only one message. The partial sums of four CTAs then add up to a unit's gradient.
//
// The weights are wgmma's A operand, and k is split between the CTA's two warpgroups.

#include "layers/backend/cuda/hopper/mailbox.cuh"
#include "layers/backend/cuda/kernels/cell.cuh"

namespace baton::cuda::hopper {

static_assert(kOwnRows == kGates * kOwnUnits);

/// The sentence of a batch tile and the pair of units whose cells a thread has.
struct CellCoord {
  unsigned sentence = threadIdx.x / 8;
  unsigned unit = blockIdx.x * kOwnUnits + threadIdx.x % 8 * 2;
  unsigned offset = word_offset(sentence, unit);
};

/// `at`, in 32-bit arithmetic.
template <typename T>
BATON_DEVICE T* at32(const Tensor& tensor, int row, int col) {
  return static_cast<T*>(tensor.data) + (row * static_cast<int>(tensor.stride) + col);
}

/// A pair of 16-bit elements in global memory, as a word.
BATON_DEVICE unsigned& word_at(const Tensor& tensor, int row, int col) {
  return *reinterpret_cast<unsigned*>(at32<std::uint16_t>(tensor, row, col));
}

BATON_DEVICE Packed<float, 2>& fp32_pair_at(const Tensor& tensor, int row, int col) {
  return *reinterpret_cast<Packed<float, 2>*>(at32<float>(tensor, row, col));
}

template <int kDepth>
using Operand = Tile<kBatchTile, kDepth>;
template <int kDepth>
using Weights = Tile<kOwnRows, kDepth>;

/// This CTA's rows of `units` columns of a layer's weights.
template <int kDepth>
BATON_DEVICE void start_loading_rows(Weights<kDepth>& to, const Tensor& weights, int first_col,
                                     int units) {
  to.start_loading(units, [&](int row) {
    return at32<std::uint16_t>(
        weights, row / kOwnUnits * units + blockIdx.x * kOwnUnits + row % kOwnUnits, first_col);
  });
}

/// The gate whose gradient this CTA multiplies, and the first unit of the result.
BATON_DEVICE unsigned own_gate() {
  return blockIdx.x % kGates;
}

BATON_DEVICE unsigned own_columns() {
  return blockIdx.x / kGates * kOwnRows;
}

template <int kDepth>
BATON_DEVICE void load_columns(Weights<kDepth>& to, const Tensor& weights, int first_col,
                               int units) {
  to.load_transposed(weights, own_gate() * units, first_col + own_columns(), units);
}

/// Where this warpgroup's half of k starts.
template <int kDepth>
BATON_DEVICE unsigned own_k_half() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarpgroup, 0) * (kDepth / 2);
}

/// A warpgroup's accumulator [kOwnRows, kBatchTile], over its half of k.
struct Accumulator {
  float values[16] = {};

  template <typename T, int kDepth>
  BATON_DEVICE void add(const Fragments<kDepth / 2>& weights, const Operand<kDepth>& operand) {
    const std::uint64_t b = operand.descriptor() + operand.to_col(own_k_half<kDepth>());
    run_wgmma(values, [&] {
#pragma unroll
      for (int step = 0; step < kDepth / 2 / kWgmmaK; ++step) {
        wgmma<T>(values, weights.steps[step], b + operand.to_col(step * kWgmmaK));
      }
    });
  }

  template <typename T, int kDepth>
  BATON_DEVICE void add(const Weights<kDepth>& weights, const Operand<kDepth>& operand) {
    const std::uint64_t a = weights.descriptor() + weights.to_col(own_k_half<kDepth>());
    const std::uint64_t b = operand.descriptor() + operand.to_col(own_k_half<kDepth>());
    run_wgmma(values, [&] {
#pragma unroll
      for (int k = 0; k < kDepth / 2; k += kWgmmaK) {
        wgmma<T>(values, a + weights.to_col(k), b + operand.to_col(k));
      }
    });
  }
};

/// The split-k reduction: both warpgroups' accumulators in shared memory, which `get` adds up. A
/// __syncthreads must lie between the last `get` and the next `put`.
struct SplitKSums {
  alignas(16) float values[2][kBatchTile][kOwnRows + 4];

  BATON_DEVICE void put(const Accumulator& sums) {
    const FragmentCoord origin;
    auto& own = values[threadIdx.x / kWarpgroup];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      own[i / 4 * 8 + origin.col + i % 2][origin.row + i / 2 % 2 * 8] = sums.values[i];
    }
    __syncthreads();
  }

  template <int N>
  BATON_DEVICE Floats<N> get(unsigned sentence, unsigned row) const {
    Floats<N> total = load<N>(&values[0][sentence][row]);
    total += load<N>(&values[1][sentence][row]);
    return total;
  }

  BATON_DEVICE Floats<2> of_gate(const CellCoord& coord, int gate) const {
    return get<2>(coord.sentence, gate * kOwnUnits + coord.unit % kOwnUnits);
  }

  /// Posts a backward GEMM's result as this CTA's partial sum, in its gate's message from
  /// `first_message` on.
  template <typename T, typename TileMailbox>
  BATON_DEVICE void post_share(const TileMailbox& mailbox, int iteration, int first_message) const {
    const unsigned sentence = threadIdx.x % kWarp;
    const unsigned row = threadIdx.x / kWarp * kChunk;
    const Floats<kChunk> x = get<kChunk>(sentence, row);
    mailbox.post(
        iteration, first_message + own_gate(), word_offset(sentence, own_columns() + row),
        uint4{pack<T>(x[0], x[1]), pack<T>(x[2], x[3]), pack<T>(x[4], x[5]), pack<T>(x[6], x[7])});
  }
};

/// The four gates of a thread's pair of units, or their gradients.
struct GatePairs {
  unsigned words[kGates] = {};

  BATON_DEVICE void read(const Tensor& gates, int row, int unit) {
    const unsigned* const first = &word_at(gates, row, unit);
#pragma unroll
    for (int g = 0; g < kGates; ++g) words[g] = first[g * (static_cast<unsigned>(gates.cols) / 8)];
  }

  BATON_DEVICE void write(const Tensor& gates, int row, int unit) const {
    unsigned* const first = &word_at(gates, row, unit);
#pragma unroll
    for (int g = 0; g < kGates; ++g) first[g * (static_cast<unsigned>(gates.cols) / 8)] = words[g];
  }

  template <typename TileMailbox>
  BATON_DEVICE void post(const TileMailbox& mailbox, int iteration, int first_message) const {
#pragma unroll
    for (int g = 0; g < kGates; ++g)
      mailbox.post(iteration, first_message + g, CellCoord().offset, words[g]);
  }

  /// Adds the GEMM's result and the bias to the gates, activates them, updates `cell`, and returns
  /// h.
  template <typename T>
  BATON_DEVICE Floats<2> forward(const SplitKSums& split_k, const GatePairs& bias,
                                 float forget_bias, Floats<2>& cell, bool live) {
    float gates[2][kGates];
#pragma unroll
    for (int g = 0; g < kGates; ++g) {
      Floats<2> sum = split_k.of_gate(CellCoord(), g);
      sum += unpack<T>(words[g]);
      sum += unpack<T>(bias.words[g]);
#pragma unroll
      for (int u = 0; u < 2; ++u) gates[u][g] = g == kForgetGate ? sum[u] + forget_bias : sum[u];
    }
    const Floats<2> hidden{
        {cell_forward<T>(gates[0], cell[0], live), cell_forward<T>(gates[1], cell[1], live)}};
#pragma unroll
    for (int g = 0; g < kGates; ++g) words[g] = pack<T>(gates[0][g], gates[1][g]);
    return hidden;
  }
};

/// What forward left of a thread's cells at one position. All zeros give a gradient of zero.
struct SavedCells {
  GatePairs gates;
  Packed<float, 2> before{};
  Packed<float, 2> after{};

  /// Turns the gates into their gradient, and moves `d_cell` back.
  template <typename T>
  BATON_DEVICE void backward(const Floats<2>& d_hidden, Floats<2>& d_cell, bool live) {
    float own[2][kGates];
#pragma unroll
    for (int u = 0; u < 2; ++u) {
#pragma unroll
      for (int g = 0; g < kGates; ++g) own[u][g] = unpack<T>(gates.words[g])[u];
      cell_backward<T>(own[u], before.values[u], after.values[u], d_hidden[u], d_cell[u], live);
    }
#pragma unroll
    for (int g = 0; g < kGates; ++g) gates.words[g] = pack<T>(own[0][g], own[1][g]);
  }
};

/// Loads return in order, so one that misses L2 would delay the mailbox polls behind it. This
/// prefetches a position's gates into L2. Each of a sentence's threads takes one gate.
BATON_DEVICE void prefetch_gates(const Tensor& gates, int row) {
  const unsigned units = static_cast<unsigned>(gates.cols) / kGates;
  prefetch_to_l2(&word_at(gates, row, threadIdx.x % kGates * units + blockIdx.x * kOwnUnits));
}

}  // namespace baton::cuda::hopper
