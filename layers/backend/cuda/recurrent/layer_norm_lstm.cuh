#pragma once

// The layer-normalised LSTM in the recurrent kernels; lstm.cuh explains the members. A norm needs
// all of a sentence's units, so in the persistent kernels the cell works by sentences.

#include "layers/backend/cuda/recurrent/backward.cuh"
#include "layers/backend/cuda/recurrent/forward.cuh"

namespace baton::cuda::recurrent {

/// One sentence's five normalisations, for a thread that has kPairs pairs of its units. Where it
/// has no such unit, gains, shifts, sums and c are zeros. `Owner` has `sum_over_units`.
template <typename T, int kPairs>
class Norms {
 public:
  static constexpr int kState = kGates;
  using Vector = Words<op::kNorms>;
  using Pairs = Pair[kPairs];

  Vector gain[kPairs];
  Vector shift[kPairs];

  BATON_DEVICE Norms(int units, float forget_bias)
      : share_(1.0F / static_cast<float>(units)), forget_bias_(forget_bias) {}

  template <typename Owner>
  BATON_DEVICE void run(Owner& owner, const GatePairs (&sums)[kPairs], const Pairs& before) {
    each([&](int p, int u) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) x_[gate][p][u] = sums[p][gate][u];
    });
    normalise<0, kGates>(owner);
    each([&](int p, int u) {
      x_[kState][p][u] =
          gate(kForgetGate, p, u) * before[p][u] + gate(kInputGate, p, u) * gate(kCandidate, p, u);
    });
    normalise<kState, 1>(owner);
  }

  /// Moves `cell` on, and returns h.
  BATON_DEVICE Pair finish(int p, Pair& cell, bool live) const {
    if (!live) return {};
    cell = {{shifted(kState, p, 0), shifted(kState, p, 1)}};
    return {{gate(kOutputGate, p, 0) * tanh_for<T>(cell[0]),
             gate(kOutputGate, p, 1) * tanh_for<T>(cell[1])}};
  }

  /// After `run`, gives the gradient of the sums and moves `d_cell` back. It calls `add(part, p,
  /// d_gain, d_shift)` with the vectors' shares.
  template <typename Owner, typename Add>
  BATON_DEVICE void differentiate(Owner& owner, GatePairs (&d_sums)[kPairs], const Pairs& before,
                                  const Pairs& d_hidden, Pairs& d_cell, bool live, Add add) const {
    Pairs d[op::kNorms];
    each([&](int p, int u) {
      const float o = gate(kOutputGate, p, u);
      const float squashed = tanh_for<T>(shifted(kState, p, u));
      d[kOutputGate][p][u] = live ? d_hidden[p][u] * squashed * o * (1 - o) : 0;
      d[kState][p][u] = live ? d_cell[p][u] + d_hidden[p][u] * o * (1 - squashed * squashed) : 0;
    });
    through_norms<kState, 1>(owner, d, add);
    each([&](int p, int u) {
      const float i = gate(kInputGate, p, u);
      const float f = gate(kForgetGate, p, u);
      const float g = gate(kCandidate, p, u);
      const float d_state = d[kState][p][u];
      d[kInputGate][p][u] = d_state * g * i * (1 - i);
      d[kForgetGate][p][u] = d_state * before[p][u] * f * (1 - f);
      d[kCandidate][p][u] = d_state * i * (1 - g * g);
      if (live) d_cell[p][u] = d_state * f;
    });
    through_norms<0, kGates>(owner, d, add);
#pragma unroll
    for (int p = 0; p < kPairs; ++p) {
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) d_sums[p][gate] = d[gate][p];
    }
  }

 private:
  template <typename Body>
  static BATON_DEVICE void each(Body body) {
#pragma unroll
    for (int i = 0; i < 2 * kPairs; ++i) body(i / 2, i % 2);
  }

  BATON_DEVICE float shifted(int part, int p, int u) const {
    return x_[part][p][u] * unpack<T>(gain[p][part])[u] + unpack<T>(shift[p][part])[u];
  }

  BATON_DEVICE float gate(int part, int p, int u) const {
    const float sum = shifted(part, p, u) + (part == kForgetGate ? forget_bias_ : 0);
    return part == kCandidate ? tanh_for<T>(sum) : sigmoid_for<T>(sum);
  }

  template <int kFirst, int kCount, typename Owner>
  BATON_DEVICE void normalise(Owner& owner) {
    float moments[2 * kCount] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Pairs& x = x_[kFirst + i];
      each([&](int p, int u) {
        moments[2 * i] += x[p][u], moments[2 * i + 1] += x[p][u] * x[p][u];
      });
    }
    owner.sum_over_units(moments);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float mean = moments[2 * i] * share_;
      const float variance = fmaxf(moments[2 * i + 1] * share_ - mean * mean, 0);
      const float scale = rsqrtf(variance + op::kNormEpsilon);
      Pairs& x = x_[kFirst + i];
      each([&](int p, int u) { x[p][u] = (x[p][u] - mean) * scale; });
      slopes_[kFirst + i] = variance > op::kNormEpsilon ? scale : 0;
    }
  }

  /// From the gradients after the gains and shifts to those before the normalisations.
  template <int kFirst, int kCount, typename Owner, typename Add>
  BATON_DEVICE void through_norms(Owner& owner, Pairs (&all)[op::kNorms], Add add) const {
    float sums[2 * kCount] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Pairs& x = x_[kFirst + i];
      Pairs& d = all[kFirst + i];
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        add(kFirst + i, p, d[p] * x[p], d[p]);
        d[p] = d[p] * unpack<T>(gain[p][kFirst + i]);
      }
      each([&](int p, int u) { sums[2 * i] += d[p][u], sums[2 * i + 1] += d[p][u] * x[p][u]; });
    }
    owner.sum_over_units(sums);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Pairs& x = x_[kFirst + i];
      Pairs& d = all[kFirst + i];
      each([&](int p, int u) {
        d[p][u] =
            slopes_[kFirst + i] * (d[p][u] - share_ * (sums[2 * i] + sums[2 * i + 1] * x[p][u]));
      });
    }
  }

  float share_;
  float forget_bias_;
  Pairs x_[op::kNorms];
  float slopes_[op::kNorms];
};

struct LayerNormLstm {
  static constexpr UnitType kType = UnitType::kLayerNormLstm;
  static constexpr int kWeightGates = kGates;
  static constexpr int kLastGates = kGates;
  static constexpr int kShares = kGates;
  static constexpr bool kBySentence = true;

  static BATON_DEVICE int hidden_share(int gate) { return gate; }

  /// Each address has one thread, so the order of the sum is fixed. It is atomic only so that the
  /// thread need not wait for the old value.
  static BATON_DEVICE void add_to_vectors(const View& d_vectors, int sentence, int unit, int units,
                                          int part, const Pair& d_gain, const Pair& d_shift) {
    float* const gain = at<float>(d_vectors, sentence, part * units + unit);
    add_pair(gain, d_gain);
    add_pair(gain + op::kNorms * units, d_shift);
  }

  template <typename Pass>
  static BATON_DEVICE auto read_norms(const Pass& pass, int l) {
    const LayerArguments& layer = pass.layer(l);
    Norms<typename Pass::T, Pass::kBlocks> norms(pass.units(), layer.forget_bias);
#pragma unroll
    for (int p = 0; p < Pass::kBlocks; ++p) {
      const int unit = p * kBlockDepth + 2 * threadIdx.x;
      if (!pass.has_panel(p)) break;
      norms.gain[p].read(layer.vectors[0], 0, unit, pass.units());
      norms.shift[p].read(layer.vectors[1], 0, unit, pass.units());
    }
    return norms;
  }

  template <typename Pass>
  static BATON_DEVICE void forward(Pass& pass, int l, int t) {
    using T = typename Pass::T;
    constexpr int kPairs = Pass::kBlocks;
    pass.for_tiles([&](const BatchTile& tile) {
      const Place place = pass.place(tile);
      GateWords sums;
      pass.multiply(l, t, tile, [&] { sums = pass.given_sums(l, t, place); });
      if (!place.present) return;
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        sums[gate] = pack<T>(pass.shared.split_k.of_gate(gate) + unpack<T>(sums[gate]));
      }
      place.post(t, pass.cell_message(l), sums);
      sums.write(pass.layer(l).gates, pass.row(t, place), place.unit, pass.units());
    });
    pass.for_sentences([&](const BatchTile& tile, int sentence) {
      auto norms = read_norms(pass, l);
      typename Pass::Carried carried[kPairs];
      Shares<kGates> shares[kPairs];
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        if (!pass.has_panel(p)) break;
        const Place place = pass.place_in_block(tile, sentence, p);
        carried[p] = pass.carry(l, t, place);
        shares[p] = place.request<kGates>(t, pass.cell_message(l));
      }
      GatePairs sums[kPairs];
      Pair before[kPairs];
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        unpack<T>(shares[p].await(), sums[p]);
        before[p] = carried[p].cell;
      }
      norms.run(pass, sums, before);
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        if (!pass.has_panel(p)) break;
        const Pair hidden = norms.finish(p, carried[p].cell, carried[p].live);
        pass.emit(l, t, pass.place_in_block(tile, sentence, p), carried[p], hidden);
      }
    });
  }

  template <typename Pass>
  static BATON_DEVICE void backward(Pass& pass, int l, int t) {
    using T = typename Pass::T;
    constexpr int kPairs = Pass::kBlocks;
    const LayerArguments& layer = pass.layer(l);
    pass.post_projected(l, t);
    pass.for_sentences([&](const BatchTile& tile, int sentence) {
      const auto place_of = [&](int p) { return pass.place_in_block(tile, sentence, p); };
      auto norms = read_norms(pass, l);
      typename Pass::Saved saved[kPairs];
      GatePairs gates[kPairs];
      Pair before[kPairs];
      Pair d_cell[kPairs];
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        if (pass.has_panel(p)) saved[p] = pass.read_saved(l, t, place_of(p));
        // Also where there is nothing: nvcc 13.0 leaves an array of arrays uninitialised.
        unpack<T>(saved[p].gates, gates[p]);
        before[p] = saved[p].before;
        d_cell[p] = saved[p].d_cell;
      }
      norms.run(pass, gates, before);
      Pair d_hidden[kPairs];
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        if (!pass.has_panel(p)) break;
        auto incoming = pass.request(l, t, place_of(p));
        d_hidden[p] = pass.await(incoming, l, t, place_of(p));
      }
      norms.differentiate(pass, gates, before, d_hidden, d_cell, pass.is_live(t, place_of(0)),
                          [&](int part, int p, const Pair& d_gain, const Pair& d_shift) {
                            const Place place = place_of(p);
                            if (!pass.has_panel(p)) return;
                            add_to_vectors(layer.d_vectors, place.sentence, place.unit,
                                           pass.units(), part, d_gain, d_shift);
                          });
#pragma unroll
      for (int p = 0; p < kPairs; ++p) {
        if (pass.has_panel(p)) pass.emit(l, t, place_of(p), 0, pack<T>(gates[p]), d_cell[p]);
      }
    });
  }

  template <typename Pass>
  class Resident {
   protected:
    using T = typename Pass::Work;

    BATON_DEVICE explicit Resident(Pass& pass)
        : pass_(pass), norms_(pass.units, pass.layer.forget_bias) {
      norms_.gain[0] = pass.template read_vector<op::kNorms>(0);
      norms_.shift[0] = pass.template read_vector<op::kNorms>(1);
    }

    BATON_DEVICE void normalise(const GatePairs& sums, const Pair& before) {
      norms_.run(pass_, {{sums[0], sums[1], sums[2], sums[3]}}, {before});
    }

    Pass& pass_;
    Norms<T, 1> norms_;
  };

  template <typename Pass>
  class ResidentForward : Resident<Pass> {
   public:
    BATON_DEVICE explicit ResidentForward(Pass& pass) : Resident<Pass>(pass) {}

    BATON_DEVICE Pair operator()(GatePairs& gates, unsigned /*previous*/, Pair& cell, bool live) {
      using T = typename Pass::Work;
      this->pass_.template multiply<0, kGates>(gates);
      unpack<T>(pack<T>(gates), gates);  // Backward must normalise the very same sums.
      this->normalise(gates, cell);
      return this->norms_.finish(0, cell, live);
    }
  };

  template <typename Pass>
  class ResidentBackward : Resident<Pass> {
   public:
    BATON_DEVICE explicit ResidentBackward(Pass& pass) : Resident<Pass>(pass) {}

    BATON_DEVICE Pair operator()(GatePairs& gates, const Pair& before, const Pair& /*after*/,
                                 const Pair& d_hidden, Pair& d_cell, bool live) {
      this->normalise(gates, before);
      GatePairs d_sums[1];
      Pair d_cells[] = {d_cell};
      this->norms_.differentiate(this->pass_, d_sums, {before}, {d_hidden}, d_cells, live,
                                 [&](int part, int, const Pair& d_gain, const Pair& d_shift) {
                                   d_gain_[part] += d_gain;
                                   d_shift_[part] += d_shift;
                                 });
      d_cell = d_cells[0];
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) gates[gate] = d_sums[0][gate];
      return this->pass_.template multiply<0, kGates>(gates);
    }

    BATON_DEVICE void finish() const {
      const Pass& pass = this->pass_;
#pragma unroll
      for (int part = 0; part < op::kNorms; ++part) {
        add_to_vectors(pass.layer.d_vectors, pass.sentence, pass.unit, pass.units, part,
                       d_gain_[part], d_shift_[part]);
      }
    }

   private:
    Pair d_gain_[op::kNorms];
    Pair d_shift_[op::kNorms];
  };

 private:
  static BATON_DEVICE void add_pair(float* to, const Pair& pair) {
#if __CUDA_ARCH__ >= 900
    asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(pair[0]), "f"(pair[1])
                 : "memory");
#else
    atomicAdd(to, pair[0]);
    atomicAdd(to + 1, pair[1]);
#endif
  }
};

}  // namespace baton::cuda::recurrent
