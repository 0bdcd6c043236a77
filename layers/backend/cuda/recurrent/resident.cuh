#pragma once

// The whole recurrence of a narrow layer in one launch. Its recurrent weights fit in the registers
// of one multiprocessor, so a block takes four sentences through all positions, and never has to
// wait for another block. A Cell's `ResidentForward` and `ResidentBackward` do one position.
//
// The weights are the A operand of mma.sync, and each sentence is two of its eight columns.
// A warp owns 16 units. Rows g and g + 8 of its tile are the neighbouring units 2g and 2g + 1, so a
// thread has a pair of units of one sentence. Along k, a thread takes 8 neighbours out of every 32;
// that order is the same for both operands, and lets both be read 16 bytes at a time.

#include "layers/backend/cuda/kernels/tensor_cores.cuh"
#include "layers/backend/cuda/recurrent/pairs.cuh"

namespace baton::cuda::recurrent::resident {

using gpu::resident::kSentences;

inline constexpr int kSpan = 32;  // Of k, for two MMAs.
/// Operands are prefetched with cp.async this many positions ahead, to hide the latency of DRAM.
inline constexpr int kAhead = 3;
inline constexpr int kSlots = kAhead + 1;

/// One position's B operand [sentence][k], in shared memory, spaced to avoid bank conflicts.
template <typename T, int kDepth>
struct alignas(16) Columns {
  T values[kSentences][kDepth + 16];
};

/// sums += the tile's weights for one span of k, times `columns`.
template <typename T>
BATON_DEVICE void multiply_span(float (&sums)[4], const Fragment (&weights)[2],
                                const uint4& columns) {
  mma_sync<T>(sums, weights[0], columns.x, columns.y);
  mma_sync<T>(sums, weights[1], columns.z, columns.w);
}

/// Which pair of units and which sentence a thread has. Units beyond the layer's are zeros.
template <int kUnits>
class Thread {
 public:
  BATON_DEVICE explicit Thread(const Arguments& arguments)
      : layer(arguments.layers[0]),
        units(arguments.problem.units),
        present(sentence < arguments.problem.batch && unit < units),
        length(!present                       ? 0
               : arguments.lengths != nullptr ? arguments.lengths[sentence]
                                              : INT_MAX) {}

  /// The pair in each of N parts of one of the cell's vectors.
  template <int N>
  BATON_DEVICE Words<N> read_vector(int which) const {
    Words<N> words;
    if (unit < units) words.read(layer.vectors[which], 0, unit, units);
    return words;
  }

  BATON_DEVICE Pair recurrent_factors() const {
    if (!present) return both(1);
    const RowMask mask = layer.recurrent_dropout.row(sentence);
    return {{mask(unit), mask(unit + 1)}};
  }

  /// Sums each of N values over the threads of the sentence.
  template <int N>
  BATON_DEVICE void sum_over_units(float (&values)[N]) {
    constexpr int kWarps = kUnits / 16;
    __shared__ Packed<float, N> of_warp[2][kWarps][kSentences];
    Floats<N> own;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      own[i] = values[i];
#pragma unroll
      for (int step = 4; step < kWarp; step *= 2)
        own[i] += __shfl_xor_sync(kAllLanes, own[i], step);
    }
    auto& shares = of_warp[sums_++ % 2];
    if (g == 0) store(shares[threadIdx.x / kWarp][q].values, own);
    __syncthreads();
    own = widen(shares[0][q]);
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) own += widen(shares[warp][q]);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = own[i];
  }

  const int g = threadIdx.x % kWarp / 4;
  const int q = threadIdx.x % 4;
  const int unit = threadIdx.x / kWarp * 16 + 2 * g;
  const int sentence = blockIdx.x * kSentences + q;  // In the batch.
  const LayerArguments& layer;
  const int units;
  const bool present;
  const int length;

 private:
  unsigned sums_ = 0;
};

/// A thread's place in a sequence, which moves on with the positions.
template <typename Element>
struct Cursor {
  Element* now;
  int step;

  template <typename AnyThread>
  BATON_DEVICE Cursor(const View& view, const AnyThread& thread, int batch, int t, int direction)
      : now(at<Element>(view, t * batch + thread.sentence, thread.unit)),
        step(direction * batch * view.stride) {}

  BATON_DEVICE Element* advance() {
    Element* const before = now;
    now += step;
    return before;
  }
};

template <typename T, int kUnits, typename Cell>
class Forward : public Thread<kUnits> {
 public:
  using Work = T;
  using Base = Thread<kUnits>;
  using Base::g, Base::q, Base::unit, Base::sentence, Base::layer, Base::units, Base::present;

  BATON_DEVICE explicit Forward(const Arguments& arguments)
      : Base(arguments), arguments_(arguments) {}

  BATON_DEVICE void run() {
    __shared__ unsigned given[kSlots][Cell::kWeightGates][2 * kUnits];
    const int batch = arguments_.problem.batch;
    const unsigned time = arguments_.problem.time;
    load_weights();
    typename Cell::template ResidentForward<Forward> step(*this);
    await_inputs();

    Cursor<T> gates(layer.gates, *this, batch, 0, 1);
    Cursor<T> prefetched = gates;
    Cursor<T> hidden(layer.hidden, *this, batch, 0, 1);
    Cursor<T> outputs(layer.outputs, *this, batch, 0, 1);
    Cursor<float> cells(layer.cells, *this, batch, 0, 1);
    const auto prefetch = [&](unsigned t) {
      const T* const from = prefetched.advance();
#pragma unroll
      for (int gate = 0; gate < Cell::kWeightGates; ++gate) {
        if (t >= time || !present) break;
        copy_async<4>(&given[t % kSlots][gate][threadIdx.x], from + gate * units);
      }
      group_copies();
    };
    for (int t = 0; t < kAhead; ++t) prefetch(t);
    unsigned previous = 0;
    Pair cell;
    if (present) {
      previous = *reinterpret_cast<unsigned*>(hidden.advance());
      cell = read_fp32(layer.first_cell, sentence, unit);
      store(cells.advance(), cell);
    }
    publish(previous);
    const Pair factors = this->recurrent_factors();

#pragma unroll 1
    for (unsigned t = 0; t < time; ++t) {
      prefetch(t + kAhead);
      finish_copies_but<kAhead>();
      GatePairs sums;
#pragma unroll
      for (int gate = 0; gate < Cell::kWeightGates; ++gate) {
        if (present) sums[gate] = unpack<T>(given[t % kSlots][gate][threadIdx.x]);
      }
      const Pair output = step(sums, previous, cell, t < this->length);
      previous = pack<T>(output * factors);
      publish(previous);
      if (!present) continue;
      *reinterpret_cast<unsigned*>(hidden.advance()) = previous;
      if (layer.outputs.data != nullptr) store(outputs.advance(), output);
      store(cells.advance(), cell);
      pack<T>(sums).write(gates.advance(), units);
    }
    if (present) write_fp32(arguments_.last_cell, sentence, unit, cell);
  }

  /// Makes each thread's word part of the operand of the next `multiply`.
  BATON_DEVICE void publish(unsigned word) {
    *reinterpret_cast<unsigned*>(&operands()[++published_ % 2].values[q][unit]) = word;
  }

  /// Adds the products with the operand to the sums of gates kFirst up to kEnd.
  template <int kFirst, int kEnd>
  BATON_DEVICE void multiply(GatePairs& sums) const {
    float products[kGates][4] = {};
#pragma unroll
    for (int gate = kFirst; gate < kEnd; ++gate) {
      products[gate][0] = sums[gate][0], products[gate][2] = sums[gate][1];
    }
    __syncthreads();
    const T* const row = operands()[published_ % 2].values[g / 2];
#pragma unroll
    for (int span = 0; span < kUnits / kSpan; ++span) {
      const uint4 columns = *reinterpret_cast<const uint4*>(row + span * kSpan + 8 * q);
#pragma unroll
      for (int gate = kFirst; gate < kEnd; ++gate) {
        multiply_span<T>(products[gate], weights_[gate][span], columns);
      }
    }
#pragma unroll
    for (int gate = kFirst; gate < kEnd; ++gate)
      sums[gate] = {{products[gate][0], products[gate][2]}};
  }

 private:
  static BATON_DEVICE Columns<T, kUnits>* operands() {
    __shared__ Columns<T, kUnits> two[2];
    return two;
  }

  BATON_DEVICE void load_weights() {
#pragma unroll
    for (int gate = 0; gate < Cell::kWeightGates; ++gate) {
#pragma unroll
      for (int span = 0; span < kUnits / kSpan; ++span) {
#pragma unroll
        for (int u = 0; u < 2; ++u) {
          const int k = span * kSpan + 8 * q;
          uint4 row{};
          if (unit < units && k < units) {
            row = *reinterpret_cast<uint4*>(&word_at(layer.weights[gate], unit + u, k));
          }
          auto& tiles = weights_[gate][span];
          tiles[0][u] = row.x, tiles[0][2 + u] = row.y, tiles[1][u] = row.z,
          tiles[1][2 + u] = row.w;
        }
      }
    }
  }

  const Arguments& arguments_;
  Fragment weights_[Cell::kWeightGates][kUnits / kSpan][2];
  unsigned published_ = 0;
};

/// The A operand is now the transpose, with k running over all gates. A sentence's two columns hold
/// two neighbouring spans, which halves what is read from shared memory.
template <typename T, int kUnits, typename Cell>
class Backward : public Thread<kUnits> {
 public:
  using Work = T;
  using Base = Thread<kUnits>;
  using Base::g, Base::q, Base::unit, Base::sentence, Base::layer, Base::units, Base::present;

  BATON_DEVICE explicit Backward(const Arguments& arguments)
      : Base(arguments), arguments_(arguments) {}

  BATON_DEVICE void run() {
    __shared__ struct {
      unsigned gates[kGates][2 * kUnits];
      unsigned d_output[2 * kUnits];
      Packed<float, 2> before[2 * kUnits];
    } saved[kSlots];
    const int batch = arguments_.problem.batch;
    const unsigned time = arguments_.problem.time;
    load_weights();
    typename Cell::template ResidentBackward<Backward> step(*this);
    await_inputs();

    Cursor<T> gates(layer.gates, *this, batch, time - 1, -1);
    Cursor<T> prefetched = gates;
    Cursor<T> d_outputs(arguments_.d_outputs, *this, batch, time - 1, -1);
    Cursor<float> cells(layer.cells, *this, batch, time, -1);
    Pair after;
    Pair d_cell;
    Pair d_recurrent;
    if (present) {
      after = load<2>(cells.advance());
      d_cell = read_fp32(layer.d_last_cell, sentence, unit);
      d_recurrent = unpack<T>(read_word(layer.d_last_hidden, sentence, unit));
    }
    const auto prefetch = [&](unsigned done) {
      if (done < time && present) {
        auto& to = saved[done % kSlots];
        const T* const from = prefetched.advance();
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate) {
          copy_async<4>(&to.gates[gate][threadIdx.x], from + gate * units);
        }
        copy_async<4>(&to.d_output[threadIdx.x], d_outputs.advance());
        copy_async<8>(&to.before[threadIdx.x], cells.advance());
      }
      group_copies();
    };
    for (int done = 0; done < kAhead; ++done) prefetch(done);
    const Pair factors = this->recurrent_factors();

#pragma unroll 1
    for (done_ = 0; done_ < time; ++done_) {
      finish_copies_but<kAhead - 1>();
      const auto& from = saved[done_ % kSlots];
      GatePairs own;
      Pair before;
      Pair d_hidden = d_recurrent * factors;
      if (present) {
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate)
          own[gate] = unpack<T>(from.gates[gate][threadIdx.x]);
        before = widen(from.before[threadIdx.x]);
        d_hidden += unpack<T>(from.d_output[threadIdx.x]);
      }
      d_recurrent = step(own, before, after, d_hidden, d_cell, time - 1 - done_ < this->length);
      after = before;
      if (present) pack<T>(own).write(gates.advance(), units);
      prefetch(done_ + kAhead);
    }
    if (!present) return;
    step.finish();
    write_word(layer.d_first_hidden, sentence, unit, pack<T>(d_recurrent));
    write_fp32(layer.d_cell, sentence, unit, d_cell);
  }

  /// The gradient of the operand that gates kFirst up to kEnd have multiplied.
  template <int kFirst, int kEnd>
  BATON_DEVICE Pair multiply(const GatePairs& d_gates) const {
    auto& columns = operands()[done_ % 2].values;
#pragma unroll
    for (int gate = kFirst; gate < kEnd; ++gate)
      store(&columns[q][gate * kUnits + unit], d_gates[gate]);
    __syncthreads();
    float sums[4][4] = {};  // Four chains, so that one MMA need not wait for the last.
#pragma unroll
    for (int span = kFirst * kGateSpans; span < kEnd * kGateSpans; span += 2) {
      const uint4 two = *reinterpret_cast<uint4*>(&columns[g / 2][(span + g % 2) * kSpan + 8 * q]);
      multiply_span<T>(sums[span % 4], weights_[span], two);
      multiply_span<T>(sums[span % 4 + 1], weights_[span + 1], two);
    }
    Pair sum;
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      sum[u] = (sums[0][2 * u] + sums[1][2 * u + 1]) + (sums[2][2 * u] + sums[3][2 * u + 1]);
    }
    return sum;
  }

 private:
  static constexpr int kGateSpans = kUnits / kSpan;

  static BATON_DEVICE Columns<T, kGates * kUnits>* operands() {
    __shared__ Columns<T, kGates * kUnits> two[2];
    return two;
  }

  BATON_DEVICE void load_weights() {
#pragma unroll
    for (int span = 0; span < Cell::kWeightGates * kGateSpans; ++span) {
      const View& matrix = layer.weights[span / kGateSpans];
      const int k = span % kGateSpans * kSpan + 8 * q;
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        unsigned rows[2] = {};
        if (unit < units && k < units) {
          rows[0] = word_at(matrix, k + 2 * pair, unit);
          rows[1] = word_at(matrix, k + 2 * pair + 1, unit);
        }
        weights_[span][pair / 2][pair % 2 * 2] = __byte_perm(rows[0], rows[1], 0x5410);
        weights_[span][pair / 2][pair % 2 * 2 + 1] = __byte_perm(rows[0], rows[1], 0x7632);
      }
    }
  }

  const Arguments& arguments_;
  Fragment weights_[Cell::kWeightGates * kGateSpans][2];
  unsigned done_ = 0;
};

}  // namespace baton::cuda::recurrent::resident
