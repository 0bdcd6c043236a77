#pragma once

// The LSTM in the recurrent kernels. A further cell is one more file like this one.

#include "layers/backend/cuda/recurrent/backward.cuh"
#include "layers/backend/cuda/recurrent/forward.cuh"

namespace baton::cuda::recurrent {

struct Lstm {
  static constexpr UnitType kType = UnitType::kLstm;
  /// The gates that have weights.
  static constexpr int kWeightGates = kGates;
  /// The first gates, whose gradients are multiplied once `backward` has returned.
  static constexpr int kLastGates = kGates;
  /// The messages whose sum is the gradient of h, or of the input.
  static constexpr int kShares = kGates;
  /// Whether `backward` works by sentences.
  static constexpr bool kBySentence = false;

  /// Which of h's messages takes the product of a gate's gradient.
  static BATON_DEVICE int hidden_share(int gate) { return gate; }

  /// Turns the sums into activations, moves `cell` on, and returns h.
  template <typename T>
  static BATON_DEVICE Pair activate(GatePairs& gates, Pair& cell, bool live) {
    Pair hidden;
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      float own[kGates] = {gates[0][u], gates[1][u], gates[2][u], gates[3][u]};
      hidden[u] = cell_forward<T>(own, cell[u], live);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) gates[gate][u] = own[gate];
    }
    return hidden;
  }

  /// Turns the activations into the gradients of their sums, and moves `d_cell` back.
  template <typename T>
  static BATON_DEVICE void differentiate(GatePairs& gates, const Pair& before, const Pair& after,
                                         const Pair& d_hidden, Pair& d_cell, bool live) {
#pragma unroll
    for (int u = 0; u < 2; ++u) {
      float own[kGates] = {gates[0][u], gates[1][u], gates[2][u], gates[3][u]};
      cell_backward<T>(own, before[u], after[u], d_hidden[u], d_cell[u], live);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) gates[gate][u] = own[gate];
    }
  }

  template <typename Pass>
  static BATON_DEVICE void forward(Pass& pass, int l, int t) {
    using T = typename Pass::T;
    const LayerArguments& layer = pass.layer(l);
    pass.for_tiles([&](const BatchTile& tile) {
      const Place place = pass.place(tile);
      GateWords given;
      GateWords bias;
      typename Pass::Carried carried;
      pass.multiply(l, t, tile, [&] {
        given = pass.given_sums(l, t, place);
        bias.read(layer.vectors[0], 0, place.unit, pass.units());
        carried = pass.carry(l, t, place);
      });
      GatePairs gates;
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        gates[gate] =
            pass.shared.split_k.of_gate(gate) + (unpack<T>(given[gate]) + unpack<T>(bias[gate]));
      }
      gates[kForgetGate] += both(layer.forget_bias);
      const Pair hidden = activate<T>(gates, carried.cell, carried.live);
      pass.emit(l, t, place, carried, hidden);
      if (place.present)
        pack<T>(gates).write(layer.gates, pass.row(t, place), place.unit, pass.units());
    });
  }

  template <typename Pass>
  static BATON_DEVICE void backward(Pass& pass, int l, int t) {
    using T = typename Pass::T;
    const LayerArguments& layer = pass.layer(l);
    pass.for_tiles([&](const BatchTile& tile) {
      const Place place = pass.place(tile);
      auto incoming = pass.request(l, t, place);
      auto saved = pass.read_saved(l, t, place);
      const Pair after = load<2>(at<float>(layer.cells, pass.row(t + 1, place), place.unit));
      const Pair d_hidden = pass.await(incoming, l, t, place, pass.project_back(l, t, tile));
      GatePairs gates;
      unpack<T>(saved.gates, gates);
      differentiate<T>(gates, saved.before, after, d_hidden, saved.d_cell, pass.is_live(t, place));
      pass.emit(l, t, place, 0, pack<T>(gates), saved.d_cell);
    });
  }

  template <typename Pass>
  class ResidentForward {
   public:
    using T = typename Pass::Work;

    BATON_DEVICE explicit ResidentForward(Pass& pass) : pass_(pass) {
      unpack<T>(pass.template read_vector<kGates>(0), bias_);
      bias_[kForgetGate] += both(pass.layer.forget_bias);
    }

    /// From the given share of the sums to what backward needs, and h. `previous` is published.
    BATON_DEVICE Pair operator()(GatePairs& gates, unsigned /*previous*/, Pair& cell, bool live) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) gates[gate] += bias_[gate];
      pass_.template multiply<0, kGates>(gates);
      return activate<T>(gates, cell, live);
    }

   private:
    Pass& pass_;
    GatePairs bias_;
  };

  template <typename Pass>
  class ResidentBackward {
   public:
    BATON_DEVICE explicit ResidentBackward(Pass& pass) : pass_(pass) {}

    /// Turns the gates into their gradient, and returns that of the h before.
    BATON_DEVICE Pair operator()(GatePairs& gates, const Pair& before, const Pair& after,
                                 const Pair& d_hidden, Pair& d_cell, bool live) {
      differentiate<typename Pass::Work>(gates, before, after, d_hidden, d_cell, live);
      return pass_.template multiply<0, kGates>(gates);
    }

    BATON_DEVICE void finish() const {}

   private:
    Pass& pass_;
  };
};

}  // namespace baton::cuda::recurrent
