// The whole recurrence of a narrow layer in one launch. Its recurrent weights fit in the registers
// of one multiprocessor, so a block takes eight sentences through all positions, and never has to
// wait for another block.
//
// The weights are the left operand of the product and the sentences its eight columns. A warp owns
// 16 units. Rows g and g + 8 of its tile are the neighbouring units 2g and 2g + 1, so a thread has
// a pair of units for each of two sentences. Along k, a thread takes 8 neighbours out of every 32;
// that order is the same for both operands, and lets both be read 16 bytes at a time.

#include "layers/backend/cuda/cell.cuh"
#include "layers/backend/cuda/tensor_cores.cuh"

namespace baton::cuda {
namespace {

constexpr int kSentences = 8;
constexpr int kSpan = 32;  // Of k, for two products.
/// Operands are asked for this many positions ahead, which covers the way to the L2 cache.
constexpr int kAhead = 2;

/// One position's right operand [sentence][k], in shared memory, spaced to avoid bank conflicts.
template <typename T, int kDepth>
struct alignas(16) Columns {
  static constexpr int kStride = kDepth + 32;
  T values[kSentences * kStride + 64];

  BATON_DEVICE T* operator()(int sentence, int k) {
    return values + sentence * kStride + sentence / 2 * 16 + k;
  }
};

/// Which pair of units and which two sentences a thread has.
struct Seat {
  int g = threadIdx.x % kWarp / 4;
  int q = threadIdx.x % 4;
  int unit = threadIdx.x / kWarp * 16 + 2 * g;
  int sentences[2];  // In the batch.
  bool present[2];
  int lengths[2];

  BATON_DEVICE explicit Seat(const op::LstmSequence& layer) {
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      sentences[e] = blockIdx.x * kSentences + 2 * q + e;
      present[e] = sentences[e] < layer.batch && unit < layer.hidden.cols;
      lengths[e] = present[e] ? length_of(layer.lengths, sentences[e]) : 0;
    }
  }
};

/// sums += the tile's weights for one span of k, times `columns`.
template <typename T>
BATON_DEVICE void multiply_span(float (&sums)[4], const unsigned (&weights)[2][4],
                                const uint4& columns) {
  multiply_add<T>(sums, weights[0], columns.x, columns.y);
  multiply_add<T>(sums, weights[1], columns.z, columns.w);
}

/// Calls `step(t, slot)` for `time` values of t from 0, with slot = t % kAhead known to the
/// compiler.
template <typename Step>
BATON_DEVICE void for_positions(int time, Step step) {
  for (int first = 0; first < time; first += kAhead) {
#pragma unroll
    for (int slot = 0; slot < kAhead; ++slot) {
      if (first + slot < time) step(first + slot, slot);
    }
  }
}

/// `gates` holds the input's share on entry. Units beyond the layer's, up to kUnits, are zeros.
template <typename T, int kUnits>
__global__ void __launch_bounds__(2 * kUnits, 1)
    resident_forward(const op::LstmForward op, const Tensor recurrent, T* gates, float* cells) {
  __shared__ Columns<T, kUnits> hidden[2];
  const op::LstmSequence& layer = op.layer;
  const int units = layer.hidden.cols;
  const int batch = layer.batch;
  const int time = layer.input.rows / layer.batch;
  const Seat seat(layer);

  unsigned weights[kGates][kUnits / kSpan][2][4];
  Floats<2> bias[kGates];
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) {
#pragma unroll
    for (int span = 0; span < kUnits / kSpan; ++span) {
#pragma unroll
      for (int u = 0; u < 2; ++u) {
        const int k = span * kSpan + 8 * seat.q;
        uint4 row{};
        if (seat.unit < units && k < units) {
          row = *reinterpret_cast<uint4*>(at<T>(recurrent, gate * units + seat.unit + u, k));
        }
        auto& tiles = weights[gate][span];
        tiles[0][u] = row.x, tiles[0][2 + u] = row.y, tiles[1][u] = row.z, tiles[1][2 + u] = row.w;
      }
    }
    if (seat.unit < units) bias[gate] = read<T, 2>(layer.bias, 0, gate * units + seat.unit);
  }
  bias[kForgetGate] += {{layer.forget_bias, layer.forget_bias}};
  await_inputs();

  const auto row_of = [&](int t, int e) { return std::int64_t{t} * batch + seat.sentences[e]; };
  const auto gates_at = [&](int t, int e) { return gates + row_of(t, e) * 4 * units + seat.unit; };
  Packed<T, 2> shares[kAhead][2][kGates] = {};
  const auto ask = [&](int t, int slot) {
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      if (t >= time || !seat.present[e]) continue;
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        shares[slot][e][gate] = *reinterpret_cast<Packed<T, 2>*>(gates_at(t, e) + gate * units);
      }
    }
  };
  for_positions(kAhead, ask);
  Floats<2> cell[2];
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    Floats<2> first;
    if (seat.present[e]) {
      first = read<T, 2>(layer.hidden, seat.sentences[e], seat.unit);
      cell[e] = read<float, 2>(layer.first_cell, seat.sentences[e], seat.unit);
      store(cells + row_of(0, e) * units + seat.unit, cell[e]);
    }
    store(hidden[0](2 * seat.q + e, seat.unit), first);
  }

  for_positions(time, [&](int t, int slot) {
    float sums[kGates][4];
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[gate][i] =
            static_cast<float>(shares[slot][i % 2][gate].values[i / 2]) + bias[gate][i / 2];
      }
    }
    ask(t + kAhead, slot);
    __syncthreads();
#pragma unroll
    for (int span = 0; span < kUnits / kSpan; ++span) {
      const uint4 columns =
          *reinterpret_cast<uint4*>(hidden[slot](seat.g, span * kSpan + 8 * seat.q));
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        multiply_span<T>(sums[gate], weights[gate][span], columns);
      }
    }
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      Floats<2> h;
      Floats<2> activations[kGates];
#pragma unroll
      for (int u = 0; u < 2; ++u) {
        const int i = 2 * u + e;
        float own[kGates] = {sums[0][i], sums[1][i], sums[2][i], sums[3][i]};
        h[u] = cell_forward<T>(own, cell[e][u], t < seat.lengths[e]);
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate) activations[gate][u] = own[gate];
      }
      store(hidden[1 - slot](2 * seat.q + e, seat.unit), h);
      if (!seat.present[e]) continue;
      store(static_cast<T*>(layer.hidden.data) + row_of(t + 1, e) * units + seat.unit, h);
      if (!layer.training) continue;
      store(cells + row_of(t + 1, e) * units + seat.unit, cell[e]);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate)
        store(gates_at(t, e) + gate * units, activations[gate]);
    }
  });
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    if (seat.present[e]) write<float>(op.last_cell, seat.sentences[e], seat.unit, cell[e]);
  }
}

/// The left operand is now the transpose, with k running over all four gates.
template <typename T, int kUnits>
__global__ void __launch_bounds__(2 * kUnits, 1)
    resident_backward(const op::LstmBackward op, const Tensor recurrent, T* gates, float* cells) {
  constexpr int kSpans = kGates * kUnits / kSpan;
  __shared__ Columns<T, kGates * kUnits> d_gates[2];
  const op::LstmSequence& layer = op.layer;
  const int units = layer.hidden.cols;
  const int batch = layer.batch;
  const int time = layer.input.rows / layer.batch;
  const Seat seat(layer);

  unsigned weights[kSpans][2][4];
#pragma unroll
  for (int span = 0; span < kSpans; ++span) {
    const int gate = span * kSpan / kUnits;
    const int k = span * kSpan % kUnits + 8 * seat.q;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      unsigned rows[2] = {};
      if (seat.unit < units && k < units) {
        const T* first = at<T>(recurrent, gate * units + k + 2 * pair, seat.unit);
        rows[0] = *reinterpret_cast<const unsigned*>(first);
        rows[1] = *reinterpret_cast<const unsigned*>(first + recurrent.stride);
      }
      weights[span][pair / 2][pair % 2 * 2] = __byte_perm(rows[0], rows[1], 0x5410);
      weights[span][pair / 2][pair % 2 * 2 + 1] = __byte_perm(rows[0], rows[1], 0x7632);
    }
  }
  await_inputs();

  const auto row_of = [&](int t, int e) { return std::int64_t{t} * batch + seat.sentences[e]; };
  const auto gates_at = [&](int t, int e) { return gates + row_of(t, e) * 4 * units + seat.unit; };
  struct Saved {
    Packed<T, 2> activations[kGates];
    Packed<T, 2> d_hidden;
    Packed<float, 2> before;
  } saved[kAhead][2] = {};
  const auto ask = [&](int done, int slot) {
    const int t = time - 1 - done;
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      if (t < 0 || !seat.present[e]) continue;
      const std::int64_t index = row_of(t, e) * units + seat.unit;
      Saved& to = saved[slot][e];
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        to.activations[gate] = *reinterpret_cast<Packed<T, 2>*>(gates_at(t, e) + gate * units);
      }
      to.d_hidden = *reinterpret_cast<Packed<T, 2>*>(static_cast<T*>(op.d_hidden.data) + index);
      to.before = *reinterpret_cast<Packed<float, 2>*>(cells + index);
    }
  };
  for_positions(kAhead, ask);
  Floats<2> after[2];
  Floats<2> d_cell[2];
  Floats<2> d_recurrent[2];
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    if (!seat.present[e]) continue;
    after[e] = load<2>(cells + row_of(time, e) * units + seat.unit);
    d_cell[e] = read<float, 2>(op.d_last_cell, seat.sentences[e], seat.unit);
  }

  for_positions(time, [&](int done, int slot) {
    const int t = time - 1 - done;
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      const Saved& from = saved[slot][e];
      Floats<2> results[kGates];
#pragma unroll
      for (int u = 0; u < 2; ++u) {
        float own[kGates];
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate) {
          own[gate] = static_cast<float>(from.activations[gate].values[u]);
        }
        cell_backward<T>(own, from.before.values[u], after[e][u],
                         static_cast<float>(from.d_hidden.values[u]) + d_recurrent[e][u],
                         d_cell[e][u], t < seat.lengths[e]);
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate) results[gate][u] = own[gate];
      }
      after[e] = widen(from.before);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        store(d_gates[slot](2 * seat.q + e, gate * kUnits + seat.unit), results[gate]);
        if (seat.present[e]) store(gates_at(t, e) + gate * units, results[gate]);
      }
    }
    ask(done + kAhead, slot);
    __syncthreads();
    float sums[4][4] = {};  // Four chains, so that one product need not wait for the last.
#pragma unroll
    for (int span = 0; span < kSpans; ++span) {
      multiply_span<T>(sums[span % 4], weights[span],
                       *reinterpret_cast<uint4*>(d_gates[slot](seat.g, span * kSpan + 8 * seat.q)));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      d_recurrent[i % 2][i / 2] = (sums[0][i] + sums[1][i]) + (sums[2][i] + sums[3][i]);
    }
  });
#pragma unroll
  for (int e = 0; e < 2; ++e) {
    if (!seat.present[e]) continue;
    write<T>(op.d_first_hidden, seat.sentences[e], seat.unit, d_recurrent[e]);
    write<float>(op.d_first_cell, seat.sentences[e], seat.unit, d_cell[e]);
  }
}

constexpr int kMostUnits = 128;

Tensor recurrent_weights(const op::LstmSequence& layer) {
  return layer.weights.slice_cols(layer.input.cols, layer.units());
}

template <typename Body>
void with_layer(const op::LstmSequence& layer, const Body& body) {
  const unsigned blocks = blocks_for(layer.batch, kSentences);
  with_half_type(layer.input.type, [&]<typename T>() {
    if (layer.units() <= kMostUnits / 2) {
      return body.template operator()<T, kMostUnits / 2>(Grid{blocks, kMostUnits});
    }
    body.template operator()<T, kMostUnits>(Grid{blocks, 2 * kMostUnits});
  });
}

bool fits(const Queue& queue, const op::LstmSequence& layer) {
  return has_tensor_cores(queue, layer.input.type) && layer.units() <= kMostUnits &&
         aligned(8, {recurrent_weights(layer)}) &&
         aligned(2, {layer.bias, layer.hidden, layer.first_cell});
}

}  // namespace

bool fits_resident(const Queue& queue, const op::LstmForward& op) {
  // For one position, loading the weights would be all the work.
  return fits(queue, op.layer) && (op.layer.training || op.layer.time() > 1) &&
         aligned(2, {op.last_cell});
}

bool fits_resident(const Queue& queue, const op::LstmBackward& op) {
  return fits(queue, op.layer) &&
         aligned(2, {op.d_hidden, op.d_last_cell, op.d_first_hidden, op.d_first_cell});
}

void launch_resident(const Queue& queue, const op::LstmForward& op, const Tensor& gates,
                     const Tensor& cells) {
  with_layer(op.layer, [&]<typename T, int kUnits>(const Grid& grid) {
    start(queue, resident_forward<T, kUnits>, grid, op, recurrent_weights(op.layer), gates.as<T>(),
          cells.as<float>());
  });
}

void launch_resident(const Queue& queue, const op::LstmBackward& op, const Tensor& gates,
                     const Tensor& cells) {
  with_layer(op.layer, [&]<typename T, int kUnits>(const Grid& grid) {
    start(queue, resident_backward<T, kUnits>, grid, op, recurrent_weights(op.layer), gates.as<T>(),
          cells.as<float>());
  });
}

}  // namespace baton::cuda
