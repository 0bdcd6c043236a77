#include <array>
#include <cmath>
#include <vector>

#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {
namespace {

using Vector = std::vector<double>;

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

/// One layer normalisation, with its gain and shift.
class Norm {
 public:
  Norm(Vector x, const op::LayerNorms& norms, int part) : unit_(std::move(x)) {
    const std::int64_t units = std::ssize(unit_);
    double mean = 0;
    for (const double value : unit_) mean += value / units;
    for (const double value : unit_) variance_ += (value - mean) * (value - mean) / units;
    for (std::int64_t u = 0; u < units; ++u) {
      unit_[u] = (unit_[u] - mean) / std::sqrt(variance_ + op::kNormEpsilon);
      gain_.push_back(get(norms.gain, 0, part * units + u));
      output.push_back(unit_[u] * gain_[u] + get(norms.shift, 0, part * units + u));
    }
  }

  /// By the whole Jacobian. `d_gain` and `d_shift` are added to.
  Vector backward(const Vector& d_output, const Tensor& d_gain, const Tensor& d_shift) const {
    const std::int64_t units = std::ssize(unit_);
    Vector d_input(units);
    for (std::int64_t u = 0; u < units; ++u) {
      put(d_gain, 0, u, d_output[u] * unit_[u], true);
      put(d_shift, 0, u, d_output[u], true);
      if (variance_ <= op::kNormEpsilon) continue;
      const double d_unit = d_output[u] * gain_[u] / std::sqrt(variance_ + op::kNormEpsilon);
      for (std::int64_t v = 0; v < units; ++v) {
        d_input[v] += d_unit * ((u == v ? 1 : 0) - (1 + unit_[u] * unit_[v]) / units);
      }
    }
    return d_input;
  }

  Vector output;

 private:
  Vector unit_;
  Vector gain_;
  double variance_ = 0;
};

/// One sentence of a CellMath.
class Sentence {
 public:
  Sentence(const op::Cell& cell, std::int64_t row)
      : cell_(cell),
        row_(row),
        units_(cell.after.cols),
        live_(!cell.lengths || cell.position < get_int(cell.lengths, row)) {}

  void operator()(const op::GruGates& op) const {
    for (std::int64_t u = 0; u < units_; ++u) {
      for (int k = 0; k < 2; ++k) {
        set_gate(k, u, sigmoid(gate(k, u) + get(op.bias, 0, k * units_ + u)));
      }
      set_gate(3, u, gate(0, u) * get(op.previous, row_, u));
    }
  }

  void operator()(const op::GruState& op) const {
    for (std::int64_t u = 0; u < units_; ++u) {
      if (live_) set_gate(2, u, std::tanh(gate(2, u) + get(op.bias, 0, u)));
      const double h = gate(1, u) * before(u) + (1 - gate(1, u)) * gate(2, u);
      set_state(op.hidden, u, h, h);
    }
  }

  void operator()(const op::GruStateBackward& op) const {
    for (std::int64_t u = 0; u < units_; ++u) {
      const double update = gate(1, u);
      const double n = gate(2, u);
      const double d_h = live_ ? get(op.d_hidden, row_, u) + get(op.d_cell, row_, u) : 0;
      set_gate(1, u, d_h * (before(u) - n) * update * (1 - update));
      set_gate(2, u, d_h * (1 - update) * (1 - n * n));
      if (live_) set(op.d_cell, row_, u, d_h * update);
    }
  }

  void operator()(const op::GruGatesBackward& op) const {
    for (std::int64_t u = 0; u < units_; ++u) {
      const double r = gate(0, u);
      const double d_product = get(op.d_previous, row_, u);
      set_gate(0, u, d_product * get(op.previous, row_, u) * r * (1 - r));
      set(op.d_previous, row_, u, d_product * r);
    }
  }

  void operator()(const op::LayerNormLstm& op) const {
    const std::vector<Norm> norms = normalise(op.norms);
    for (std::int64_t u = 0; u < units_; ++u) {
      const double c = norms[4].output[u];
      set_state(op.hidden, u, c, activations(norms, op.norms, u)[3] * std::tanh(c));
    }
  }

  void operator()(const op::LayerNormLstmBackward& op) const {
    const std::vector<Norm> norms = normalise(op.norms);
    const auto backward = [&](int part, const Vector& d_output) {
      const Tensor own = op.d_vectors.slice_rows(row_, 1);
      return norms[part].backward(d_output, own.slice_cols(part * units_, units_),
                                  own.slice_cols((op::kNorms + part) * units_, units_));
    };
    std::vector d(op::kNorms, Vector(units_));
    for (std::int64_t u = 0; u < units_ && live_; ++u) {
      const double o = activations(norms, op.norms, u)[3];
      const double squashed = std::tanh(norms[4].output[u]);
      d[3][u] = get(op.d_hidden, row_, u) * squashed * o * (1 - o);
      d[4][u] = get(op.d_cell, row_, u) + get(op.d_hidden, row_, u) * o * (1 - squashed * squashed);
    }
    const Vector d_c = backward(4, d[4]);
    for (std::int64_t u = 0; u < units_ && live_; ++u) {
      const auto [i, f, g, o] = activations(norms, op.norms, u);
      d[0][u] = d_c[u] * g * i * (1 - i);
      d[1][u] = d_c[u] * before(u) * f * (1 - f);
      d[2][u] = d_c[u] * i * (1 - g * g);
      set(op.d_cell, row_, u, d_c[u] * f);
    }
    for (int k = 0; k < 4; ++k) {
      const Vector d_sums = backward(k, d[k]);
      for (std::int64_t u = 0; u < units_; ++u) set_gate(k, u, d_sums[u]);
    }
  }

 private:
  double gate(int k, std::int64_t u) const { return get(cell_.gates, row_, k * units_ + u); }
  void set_gate(int k, std::int64_t u, double x) const {
    set(cell_.gates, row_, k * units_ + u, x);
  }
  double before(std::int64_t u) const { return get(cell_.before, row_, u); }

  void set_state(const Tensor& hidden, std::int64_t u, double c, double h) const {
    set(cell_.after, row_, u, live_ ? c : before(u));
    set(hidden, row_, u, live_ ? h : 0);
  }

  static std::array<double, 4> activations(const std::vector<Norm>& norms, const op::LayerNorms& op,
                                           std::int64_t u) {
    return {sigmoid(norms[0].output[u]), sigmoid(norms[1].output[u] + op.forget_bias),
            std::tanh(norms[2].output[u]), sigmoid(norms[3].output[u])};
  }

  std::vector<Norm> normalise(const op::LayerNorms& op) const {
    std::vector<Norm> norms;
    Vector values(units_);
    for (int k = 0; k < 4; ++k) {
      for (std::int64_t u = 0; u < units_; ++u) values[u] = gate(k, u);
      norms.emplace_back(values, op, k);
    }
    for (std::int64_t u = 0; u < units_; ++u) {
      const auto [i, f, g, o] = activations(norms, op, u);
      values[u] = f * before(u) + i * g;
    }
    norms.emplace_back(values, op, 4);
    return norms;
  }

  const op::Cell& cell_;
  std::int64_t row_;
  std::int64_t units_;
  bool live_;
};

}  // namespace

void run(const op::CellMath& math) {
  for (std::int64_t row = 0; row < math.cell.after.rows; ++row) {
    std::visit(Sentence(math.cell, row), math.work);
  }
}

}  // namespace baton::reference
