#pragma once

// The GRU in the recurrent kernels; lstm.cuh explains the members. Its candidate multiplies r h, so
// each position has two GEMMs in a row, forward and back.

#include "layers/backend/cuda/recurrent/backward.cuh"
#include "layers/backend/cuda/recurrent/forward.cuh"

namespace baton::cuda::recurrent {

struct Gru {
  enum Part { kReset, kUpdate, kNew, kResetHidden };

  static constexpr UnitType kType = UnitType::kGru;
  static constexpr int kWeightGates = 3;
  static constexpr int kLastGates = 1;
  static constexpr int kShares = 3;
  static constexpr bool kBySentence = false;

  /// The candidate's product is the gradient of r h. Its share of h's is posted by the cell.
  static BATON_DEVICE int hidden_share(int gate) { return gate == kNew ? kResetHidden : gate; }

  /// Finishes r and u, and fills in r h.
  template <typename T>
  static BATON_DEVICE void open_gates(GatePairs& gates, unsigned previous) {
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      gates[kReset][u] = sigmoid_for<T>(gates[kReset][u]);
      gates[kUpdate][u] = sigmoid_for<T>(gates[kUpdate][u]);
    }
    gates[kResetHidden] = gates[kReset] * unpack<T>(previous);
  }

  /// Finishes n, moves `cell` on, and returns h.
  template <typename T>
  static BATON_DEVICE Pair mix(Pair& candidate, const Pair& update, Pair& cell, bool live) {
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      candidate[u] = tanh_for<T>(candidate[u]);
      if (live) cell[u] = candidate[u] + update[u] * (cell[u] - candidate[u]);
    }
    return live ? cell : Pair();
  }

  /// Turns u and n into the gradients of their sums, and moves `d_cell` back.
  static BATON_DEVICE void unmix(GatePairs& gates, const Pair& before, const Pair& d_hidden,
                                 Pair& d_cell, bool live) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float u = gates[kUpdate][i];
      const float n = gates[kNew][i];
      const float d_after = d_cell[i] + d_hidden[i];
      gates[kUpdate][i] = live ? d_after * (before[i] - n) * u * (1 - u) : 0;
      gates[kNew][i] = live ? d_after * (1 - u) * (1 - n * n) : 0;
      if (live) d_cell[i] = d_after * u;
    }
  }

  /// Turns r into the gradient of its sum, and returns h's share of the gradient of r h.
  static BATON_DEVICE Pair unreset(Pair& reset, const Pair& reset_hidden, const Pair& gradient) {
    const Pair through = gradient * reset;
    reset = gradient * reset_hidden * Pair{{1 - reset[0], 1 - reset[1]}};
    return through;
  }

  template <typename Pass>
  static BATON_DEVICE void forward(Pass& pass, int l, int t) {
    using T = typename Pass::T;
    const LayerArguments& layer = pass.layer(l);
    const int units = pass.units();
    pass.for_tiles([&](const BatchTile& tile) {
      const Place place = pass.place(tile);
      GateWords given;
      Words<2> bias;
      unsigned previous = 0;
      pass.template multiply<kNew>(l, t, tile, [&] {
        given = pass.given_sums(l, t, place);
        bias.read(layer.vectors[0], 0, place.unit, units);
        previous = word_at(layer.hidden, pass.row(t, place), place.unit);
      });
      if (!place.present) return;
      GatePairs gates;
#pragma unroll
      for (int gate = 0; gate < kWeightGates; ++gate) {
        gates[gate] = pass.shared.split_k.of_gate(gate) + unpack<T>(given[gate]);
        if (gate < kNew) gates[gate] += unpack<T>(bias[gate]);
      }
      open_gates<T>(gates, previous);
      const GateWords words = pack<T>(gates);
      place.post(t, pass.cell_message(l), words[kResetHidden]);
      words.write(layer.gates, pass.row(t, place), place.unit, units);
    });
    pass.for_tiles([&](const BatchTile& tile) {
      const Place place = pass.place(tile);
      Words<2> begun;  // u, and the input's share of n.
      unsigned bias = 0;
      typename Pass::Carried carried;
      pass.multiply_recurrent(l, t, tile, pass.cell_message(l), [&] {
        begun.read(layer.gates, pass.row(t, place), units + place.unit, units);
        bias = word_at(layer.vectors[1], 0, place.unit);
        carried = pass.carry(l, t, place);
      });
      Pair candidate = pass.shared.split_k.of_gate(kNew) + (unpack<T>(begun[1]) + unpack<T>(bias));
      const Pair hidden = mix<T>(candidate, unpack<T>(begun[0]), carried.cell, carried.live);
      pass.emit(l, t, place, carried, hidden);
      if (!place.present) return;
      word_at(layer.gates, pass.row(t, place), kNew * units + place.unit) = pack<T>(candidate);
    });
  }

  template <typename Pass>
  static BATON_DEVICE void backward(Pass& pass, int l, int t) {
    using T = typename Pass::T;
    const LayerArguments& layer = pass.layer(l);
    const int units = pass.units();
    const int iteration = pass.iteration(t);
    pass.for_tiles([&](const BatchTile& tile) {
      const Place place = pass.place(tile);
      auto saved = pass.read_saved(l, t, place);
      auto incoming = pass.request(l, t, place);
      const Pair d_hidden = pass.await(incoming, l, t, place, pass.project_back(l, t, tile));
      GatePairs gates;
      unpack<T>(saved.gates, gates);
      unmix(gates, saved.before, d_hidden, saved.d_cell, pass.is_live(t, place));
      const Words<2> words{{pack<T>(gates[kUpdate]), pack<T>(gates[kNew])}};
      pass.emit(l, t, place, kUpdate, words, saved.d_cell);
    });
    if (pass.own_gate() == kUpdate || pass.own_gate() == kNew) pass.propagate(l, t);
    pass.for_tiles([&](const BatchTile& tile) {
      const Place place = pass.place(tile);
      GateWords saved;
      saved.read(layer.gates, pass.row(t, place), place.unit, units);
      Shares<1> gradient = place.request(iteration + 1, pass.hidden_message(l) + kResetHidden);
      const Pair d_product = gradient.await_sum<T>();
      if (!place.present) return;
      Pair reset = unpack<T>(saved[kReset]);
      const Pair through = unreset(reset, unpack<T>(saved[kResetHidden]), d_product);
      place.post(iteration, pass.gate_message(l) + kReset, pack<T>(reset));
      place.post(iteration + 1, pass.hidden_message(l) + kNew, pack<T>(through));
      word_at(layer.gates, pass.row(t, place), place.unit) = pack<T>(reset);
    });
  }

  template <typename Pass>
  class ResidentForward {
   public:
    using T = typename Pass::Work;

    BATON_DEVICE explicit ResidentForward(Pass& pass) : pass_(pass) {
      const Words<2> gates = pass.template read_vector<2>(0);
      bias_[kReset] = unpack<T>(gates[kReset]);
      bias_[kUpdate] = unpack<T>(gates[kUpdate]);
      bias_[kNew] = unpack<T>(pass.template read_vector<1>(1)[0]);
    }

    BATON_DEVICE Pair operator()(GatePairs& gates, unsigned previous, Pair& cell, bool live) {
#pragma unroll
      for (int gate = 0; gate < kWeightGates; ++gate) gates[gate] += bias_[gate];
      pass_.template multiply<kReset, kNew>(gates);
      open_gates<T>(gates, previous);
      pass_.publish(pack<T>(gates[kResetHidden]));
      pass_.template multiply<kNew, kWeightGates>(gates);
      return mix<T>(gates[kNew], gates[kUpdate], cell, live);
    }

   private:
    Pass& pass_;
    Pair bias_[kWeightGates];
  };

  template <typename Pass>
  class ResidentBackward {
   public:
    BATON_DEVICE explicit ResidentBackward(Pass& pass) : pass_(pass) {}

    BATON_DEVICE Pair operator()(GatePairs& gates, const Pair& before, const Pair& /*after*/,
                                 const Pair& d_hidden, Pair& d_cell, bool live) {
      unmix(gates, before, d_hidden, d_cell, live);
      const Pair gradient = pass_.template multiply<kNew, kWeightGates>(gates);
      const Pair through = unreset(gates[kReset], gates[kResetHidden], gradient);
      return through + pass_.template multiply<kReset, kNew>(gates);
    }

    BATON_DEVICE void finish() const {}

   private:
    Pass& pass_;
  };
};

}  // namespace baton::cuda::recurrent
