// The whole recurrence of a narrow layer in one launch. Its recurrent weights fit in the registers
// of one multiprocessor, so a block takes four sentences through all positions, and never has to
// wait for another block.
//
// The weights are the A operand of mma.sync, and each sentence is two of its eight columns.
// A warp owns 16 units. Rows g and g + 8 of its tile are the neighbouring units 2g and 2g + 1, so a
// thread has a pair of units of one sentence. Along k, a thread takes 8 neighbours out of every 32;
// that order is the same for both operands, and lets both be read 16 bytes at a time.

#include "layers/backend/cuda/kernels/cell.cuh"
#include "layers/backend/cuda/kernels/tensor_cores.cuh"

namespace baton::cuda {
namespace {

using gpu::resident::kMostUnits;
using gpu::resident::kSentences;

constexpr int kSpan = 32;  // Of k, for two MMAs.
/// Operands are prefetched with cp.async this many positions ahead, to hide the latency of DRAM.
constexpr int kAhead = 3;
constexpr int kSlots = kAhead + 1;

/// One position's B operand [sentence][k], in shared memory, spaced to avoid bank conflicts.
template <typename T, int kDepth>
struct alignas(16) Columns {
  T values[kSentences][kDepth + 16];
};

/// Which pair of units and which sentence a thread has.
struct CellCoord {
  int g = threadIdx.x % kWarp / 4;
  int q = threadIdx.x % 4;
  int unit = threadIdx.x / kWarp * 16 + 2 * g;
  int sentence = blockIdx.x * kSentences + q;  // In the batch.
  bool present;
  int length;

  BATON_DEVICE explicit CellCoord(const op::LstmSequence& layer)
      : present(sentence < layer.batch && unit < layer.hidden.cols),
        length(present ? length_of(layer.lengths, sentence) : 0) {}
};

/// sums += the tile's weights for one span of k, times `columns`.
template <typename T>
BATON_DEVICE void multiply_span(float (&sums)[4], const unsigned (&weights)[2][4],
                                const uint4& columns) {
  mma_sync<T>(sums, weights[0], columns.x, columns.y);
  mma_sync<T>(sums, weights[1], columns.z, columns.w);
}

/// `gates` holds the input's share on entry. Units beyond the layer's, up to kUnits, are zeros.
template <typename T, int kUnits>
__global__ void __launch_bounds__(2 * kUnits, 1)
    resident_forward(const op::LstmForward op, const Tensor recurrent, T* gates, float* cells) {
  __shared__ Columns<T, kUnits> hidden[2];
  __shared__ Packed<T, 2> shares[kSlots][kGates][2 * kUnits];
  const op::LstmSequence& layer = op.layer;
  const int units = layer.hidden.cols;
  const int time = static_cast<int>(layer.input.rows) / static_cast<int>(layer.batch);
  const std::int64_t position = layer.batch * units;  // Elements of h at each.
  const CellCoord coord(layer);

  unsigned weights[kGates][kUnits / kSpan][2][4];
  Floats<2> bias[kGates];
#pragma unroll
  for (int gate = 0; gate < kGates; ++gate) {
#pragma unroll
    for (int span = 0; span < kUnits / kSpan; ++span) {
#pragma unroll
      for (int u = 0; u < 2; ++u) {
        const int k = span * kSpan + 8 * coord.q;
        uint4 row{};
        if (coord.unit < units && k < units) {
          row = *reinterpret_cast<uint4*>(at<T>(recurrent, gate * units + coord.unit + u, k));
        }
        auto& tiles = weights[gate][span];
        tiles[0][u] = row.x, tiles[0][2 + u] = row.y, tiles[1][u] = row.z, tiles[1][2 + u] = row.w;
      }
    }
    if (coord.unit < units) bias[gate] = read<T, 2>(layer.bias, 0, gate * units + coord.unit);
  }
  bias[kForgetGate] += {{layer.forget_bias, layer.forget_bias}};
  await_inputs();

  // These move on with the positions.
  gates += coord.sentence * kGates * units + coord.unit;
  cells += coord.sentence * units + coord.unit;
  T* outputs = at<T>(layer.hidden, coord.sentence, coord.unit);
  const T* prefetched = gates;
  const auto prefetch = [&](unsigned t) {
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      if (t >= time || !coord.present) break;
      copy_async<4>(&shares[t % kSlots][gate][threadIdx.x], prefetched + gate * units);
    }
    group_copies();
    prefetched += kGates * position;
  };
  for (int t = 0; t < kAhead; ++t) prefetch(t);
  Floats<2> h;
  Floats<2> cell;
  if (coord.present) {
    h = load<2>(outputs);
    cell = read<float, 2>(layer.first_cell, coord.sentence, coord.unit);
    store(cells, cell);
  }
  store(&hidden[0].values[coord.q][coord.unit], h);

#pragma unroll 1
  for (unsigned t = 0; t < time; ++t) {
    prefetch(t + kAhead);
    finish_copies_but<kAhead>();
    float sums[kGates][4] = {};
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      Floats<2> start = bias[gate];
      if (coord.present) start += widen(shares[t % kSlots][gate][threadIdx.x]);
      sums[gate][0] = start[0], sums[gate][2] = start[1];
    }
    __syncthreads();
#pragma unroll
    for (int span = 0; span < kUnits / kSpan; ++span) {
      const uint4 columns =
          *reinterpret_cast<uint4*>(&hidden[t % 2].values[coord.g / 2][span * kSpan + 8 * coord.q]);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        multiply_span<T>(sums[gate], weights[gate][span], columns);
      }
    }
    Floats<2> activations[kGates];
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      float own[kGates] = {sums[0][2 * u], sums[1][2 * u], sums[2][2 * u], sums[3][2 * u]};
      h[u] = cell_forward<T>(own, cell[u], t < coord.length);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) activations[gate][u] = own[gate];
    }
    store(&hidden[1 - t % 2].values[coord.q][coord.unit], h);
    outputs += position;
    cells += position;
    if (coord.present) store(outputs, h);
    if (coord.present && layer.training) {
      store(cells, cell);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) store(gates + gate * units, activations[gate]);
    }
    gates += kGates * position;
  }
  if (coord.present) write<float>(op.last_cell, coord.sentence, coord.unit, cell);
}

/// The A operand is now the transpose, with k running over all four gates. A sentence's two
/// columns hold two neighbouring spans, which halves what is read from shared memory.
template <typename T, int kUnits>
__global__ void __launch_bounds__(2 * kUnits, 1)
    resident_backward(const op::LstmBackward op, const Tensor recurrent, T* gates, float* cells) {
  constexpr int kSpans = kGates * kUnits / kSpan;
  __shared__ Columns<T, kGates * kUnits> d_gates[2];
  __shared__ struct {
    Packed<T, 2> activations[kGates][2 * kUnits];
    Packed<T, 2> d_hidden[2 * kUnits];
    Packed<float, 2> before[2 * kUnits];
  } saved[kSlots];
  const op::LstmSequence& layer = op.layer;
  const int units = layer.hidden.cols;
  const int time = static_cast<int>(layer.input.rows) / static_cast<int>(layer.batch);
  const std::int64_t position = layer.batch * units;
  const CellCoord coord(layer);

  unsigned weights[kSpans][2][4];
#pragma unroll
  for (int span = 0; span < kSpans; ++span) {
    const int gate = span * kSpan / kUnits;
    const int k = span * kSpan % kUnits + 8 * coord.q;
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      unsigned rows[2] = {};
      if (coord.unit < units && k < units) {
        const T* first = at<T>(recurrent, gate * units + k + 2 * pair, coord.unit);
        rows[0] = *reinterpret_cast<const unsigned*>(first);
        rows[1] = *reinterpret_cast<const unsigned*>(first + recurrent.stride);
      }
      weights[span][pair / 2][pair % 2 * 2] = __byte_perm(rows[0], rows[1], 0x5410);
      weights[span][pair / 2][pair % 2 * 2 + 1] = __byte_perm(rows[0], rows[1], 0x7632);
    }
  }
  await_inputs();

  // These move back with the positions.
  gates += (time - 1) * kGates * position + coord.sentence * kGates * units + coord.unit;
  const T* prefetched_gates = gates;
  std::int64_t prefetched = (time - 1) * position + coord.sentence * units + coord.unit;
  Floats<2> after;
  Floats<2> d_cell;
  if (coord.present) {
    after = load<2>(cells + prefetched + position);
    d_cell = read<float, 2>(op.d_last_cell, coord.sentence, coord.unit);
  }
  const auto prefetch = [&](unsigned done) {
    if (done < time && coord.present) {
      auto& to = saved[done % kSlots];
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        copy_async<4>(&to.activations[gate][threadIdx.x], prefetched_gates + gate * units);
      }
      copy_async<4>(&to.d_hidden[threadIdx.x], static_cast<T*>(op.d_hidden.data) + prefetched);
      copy_async<8>(&to.before[threadIdx.x], cells + prefetched);
    }
    group_copies();
    prefetched_gates -= kGates * position;
    prefetched -= position;
  };
  for (int done = 0; done < kAhead; ++done) prefetch(done);

  Floats<2> d_hidden;
#pragma unroll 1
  for (unsigned done = 0; done < time; ++done) {
    finish_copies_but<kAhead - 1>();
    const auto& from = saved[done % kSlots];
    Floats<2> results[kGates];
    Floats<2> before;
    if (coord.present) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        results[gate] = widen(from.activations[gate][threadIdx.x]);
      }
      before = widen(from.before[threadIdx.x]);
      d_hidden += widen(from.d_hidden[threadIdx.x]);
    }
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      float own[kGates] = {results[0][u], results[1][u], results[2][u], results[3][u]};
      cell_backward<T>(own, before[u], after[u], d_hidden[u], d_cell[u],
                       time - 1 - done < coord.length);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) results[gate][u] = own[gate];
    }
    after = before;
    auto& columns = d_gates[done % 2].values;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      store(&columns[coord.q][gate * kUnits + coord.unit], results[gate]);
    }
    __syncthreads();
    float sums[4][4] = {};  // Four chains, so that one MMA need not wait for the last.
#pragma unroll
    for (int span = 0; span < kSpans; span += 2) {
      const uint4 both = *reinterpret_cast<uint4*>(
          &columns[coord.g / 2][(span + coord.g % 2) * kSpan + 8 * coord.q]);
      multiply_span<T>(sums[span % 4], weights[span], both);
      multiply_span<T>(sums[span % 4 + 1], weights[span + 1], both);
    }
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      if (coord.present) store(gates + gate * units, results[gate]);
    }
    gates -= kGates * position;
    prefetch(done + kAhead);
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      d_hidden[u] = (sums[0][2 * u] + sums[1][2 * u + 1]) + (sums[2][2 * u] + sums[3][2 * u + 1]);
    }
  }
  if (!coord.present) return;
  write<T>(op.d_first_hidden, coord.sentence, coord.unit, d_hidden);
  write<float>(op.d_first_cell, coord.sentence, coord.unit, d_cell);
}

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

}  // namespace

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
