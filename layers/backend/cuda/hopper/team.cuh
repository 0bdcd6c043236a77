#pragma once

// What the kernels that keep an LSTM's weights on the chip have in common.
//
// A team of blocks holds one copy of the weights, and takes a slab of sentences through all
// positions. Member m has the cells of units 16m to 16m + 15, a pair of them for each thread.
// Forward, it multiplies a whole sheet of inputs by the 64 rows of those units' gates. Backward, it
// multiplies the gradient of one gate by 64 columns of that gate's weights, so that it again reads
// only one sheet; four members' shares then add up to a unit's gradient.
//
// The weights are the left operand, and each warpgroup takes half of k.

#include <climits>

#include "layers/backend/cuda/kernels/cell.cuh"
#include "layers/backend/cuda/hopper/mailbox.cuh"

namespace baton::cuda::hopper {

inline constexpr int kOwnUnits = 16;
inline constexpr int kOwnRows = kGates * kOwnUnits;

/// The sentence of a slab and the pair of units whose cells a thread has.
struct Seat {
  unsigned sentence = threadIdx.x / 8;
  unsigned unit = blockIdx.x * kOwnUnits + threadIdx.x % 8 * 2;
  unsigned place = place_of(sentence, unit);
};

/// `at`, in 32-bit arithmetic.
template <typename T>
BATON_DEVICE T* near(const Tensor& tensor, int row, int col) {
  return static_cast<T*>(tensor.data) + (row * static_cast<int>(tensor.stride) + col);
}

/// Whether `near` reaches all of a matrix.
inline bool is_small(std::int64_t rows, std::int64_t stride) {
  return rows * stride <= INT_MAX;
}

/// A pair of 16-bit elements in global memory, as a word.
BATON_DEVICE unsigned& word_at(const Tensor& tensor, int row, int col) {
  return *reinterpret_cast<unsigned*>(near<std::uint16_t>(tensor, row, col));
}

BATON_DEVICE Packed<float, 2>& fp32_pair_at(const Tensor& tensor, int row, int col) {
  return *reinterpret_cast<Packed<float, 2>*>(near<float>(tensor, row, col));
}

template <int kDepth>
using Operand = Tile<kSlab, kDepth>;
template <int kDepth>
using Weights = Tile<kOwnRows, kDepth>;

/// This member's rows of `units` columns of a layer's weights.
template <int kDepth>
BATON_DEVICE void start_loading_rows(Weights<kDepth>& to, const Tensor& weights, int first_col,
                                     int units) {
  to.start_loading(units, [&](int row) {
    return near<std::uint16_t>(
        weights, row / kOwnUnits * units + blockIdx.x * kOwnUnits + row % kOwnUnits, first_col);
  });
}

/// The gate whose gradient this member multiplies, and the first unit of the result.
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
BATON_DEVICE unsigned own_half() {
  return __shfl_sync(kAllLanes, threadIdx.x / kWarpgroup, 0) * (kDepth / 2);
}

/// A warpgroup's share of [kOwnRows, kSlab].
struct Sums {
  float values[16] = {};

  template <typename T, int kDepth>
  BATON_DEVICE void add(const Fragments<kDepth / 2>& weights, const Operand<kDepth>& operand) {
    const std::uint64_t b = operand.descriptor() + operand.to_col(own_half<kDepth>());
    run_products(values, [&] {
#pragma unroll
      for (int step = 0; step < kDepth / 2 / kStep; ++step) {
        start_product<T>(values, weights.steps[step], b + operand.to_col(step * kStep));
      }
    });
  }

  template <typename T, int kDepth>
  BATON_DEVICE void add(const Weights<kDepth>& weights, const Operand<kDepth>& operand) {
    const std::uint64_t a = weights.descriptor() + weights.to_col(own_half<kDepth>());
    const std::uint64_t b = operand.descriptor() + operand.to_col(own_half<kDepth>());
    run_products(values, [&] {
#pragma unroll
      for (int k = 0; k < kDepth / 2; k += kStep) {
        start_product<T>(values, a + weights.to_col(k), b + operand.to_col(k));
      }
    });
  }
};

/// Shared memory through which both warpgroups' sums reach the threads that need them. A barrier
/// must lie between the reading of one lot and the next `put`.
struct Totals {
  alignas(16) float values[2][kSlab][kOwnRows + 4];

  BATON_DEVICE void put(const Sums& sums) {
    const Corner corner;
    auto& own = values[threadIdx.x / kWarpgroup];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      own[i / 4 * 8 + corner.col + i % 2][corner.row + i / 2 % 2 * 8] = sums.values[i];
    }
    __syncthreads();
  }

  template <int N>
  BATON_DEVICE Floats<N> get(unsigned sentence, unsigned row) const {
    Floats<N> total = load<N>(&values[0][sentence][row]);
    total += load<N>(&values[1][sentence][row]);
    return total;
  }

  BATON_DEVICE Floats<2> of_gate(const Seat& seat, int gate) const {
    return get<2>(seat.sentence, gate * kOwnUnits + seat.unit % kOwnUnits);
  }

  /// Posts a backward product as this member's share, in its gate's sheet from `first_sheet` on.
  template <typename T, typename Mail>
  BATON_DEVICE void post_share(const Mail& mailbox, int turn, int first_sheet) const {
    const unsigned sentence = threadIdx.x % kWarp;
    const unsigned row = threadIdx.x / kWarp * kChunk;
    const Floats<kChunk> x = get<kChunk>(sentence, row);
    mailbox.post(
        turn, first_sheet + own_gate(), place_of(sentence, own_columns() + row),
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

  template <typename Mail>
  BATON_DEVICE void post(const Mail& mailbox, int turn, int first_sheet) const {
#pragma unroll
    for (int g = 0; g < kGates; ++g) mailbox.post(turn, first_sheet + g, Seat().place, words[g]);
  }

  /// Goes from a share of the sums to the activations, moves `cell` on, and returns h.
  template <typename T>
  BATON_DEVICE Floats<2> forward(const Totals& totals, const GatePairs& bias, float forget_bias,
                                 Floats<2>& cell, bool live) {
    float gates[2][kGates];
#pragma unroll
    for (int g = 0; g < kGates; ++g) {
      Floats<2> sum = totals.of_gate(Seat(), g);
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

/// Loads come back in order, so one from the card's memory would hold up the mail behind it. This
/// brings a position's gates nearer beforehand. Each of a sentence's threads asks for one of them.
BATON_DEVICE void prefetch_gates(const Tensor& gates, int row) {
  const unsigned units = static_cast<unsigned>(gates.cols) / kGates;
  prefetch_to_l2(&word_at(gates, row, threadIdx.x % kGates * units + blockIdx.x * kOwnUnits));
}

}  // namespace baton::cuda::hopper
