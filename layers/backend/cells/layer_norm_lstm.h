#pragma once

#include "layers/backend/cells/row.h"

namespace baton::cell_math {

/// One sentence's five normalisations. Making it runs them all, up to the gains and shifts.
template <typename Row>
class Norms {
 public:
  using Work = typename Row::Work;
  enum Part : std::uint8_t { kInput, kForget, kCandidate, kOutput, kState };

  BATON_CELL Norms(const op::Cell& cell, const op::LayerNorms& op, const Row& row)
      : units_(row.units),
        gain_(static_cast<const Work*>(op.gain.data)),
        shift_(static_cast<const Work*>(op.shift.data)),
        forget_bias_(op.forget_bias),
        scratch_(own<float>(row, op.scratch)) {
    for (int part = kInput; part <= kOutput; ++part) {
      const Work* sums = own<Work>(row, cell.gates) + part * units_;
      normalise(part, row, [=](int j) { return float(sums[j]); });
    }
    const float* before = own<float>(row, cell.before);
    normalise(kState, row, [&](int j) { return forget(j) * before[j] + input(j) * candidate(j); });
  }

  BATON_CELL float input(int j) const { return Row::sigmoid(shifted(kInput, j)); }
  BATON_CELL float forget(int j) const { return Row::sigmoid(shifted(kForget, j) + forget_bias_); }
  BATON_CELL float candidate(int j) const { return Row::tanh(shifted(kCandidate, j)); }
  BATON_CELL float output(int j) const { return Row::sigmoid(shifted(kOutput, j)); }
  BATON_CELL float state(int j) const { return shifted(kState, j); }

  /// Room for the gradient of a part after its gain and shift.
  BATON_CELL float* gradient(int part) const { return normalised(op::kNorms + part); }

  /// Takes that gradient back to before the normalisation, and adds to the gain's and the shift's.
  BATON_CELL void differentiate(int part, const Row& row, float* d_vectors) const {
    const float* x = normalised(part);
    const Work* gain = gain_ + part * units_;
    float* d = gradient(part);
    float* d_gain = d_vectors + part * units_;
    float* d_shift = d_gain + op::kNorms * units_;
    row.each([=](int j) {
      d_gain[j] += d[j] * x[j];
      d_shift[j] += d[j];
      d[j] *= float(gain[j]);
    });
    const float mean = row.sum([=](int j) { return d[j]; }) / float(units_);
    const float along = row.sum([=](int j) { return d[j] * x[j]; }) / float(units_);
    const float slope = slopes_[part];
    row.each([=](int j) { d[j] = slope * (d[j] - mean - along * x[j]); });
  }

 private:
  BATON_CELL float* normalised(int part) const { return scratch_ + part * units_; }

  BATON_CELL float shifted(int part, int j) const {
    const int at = part * units_ + j;
    return scratch_[at] * float(gain_[at]) + float(shift_[at]);
  }

  template <typename Value>
  BATON_CELL void normalise(int part, const Row& row, const Value& value) {
    float* x = normalised(part);
    const float mean = row.sum([&](int j) { return x[j] = value(j); }) / float(units_);
    const float variance =
        row.sum([=](int j) { return (x[j] - mean) * (x[j] - mean); }) / float(units_);
    const float scale = 1 / sqrtf(variance + op::kNormEpsilon);
    row.each([=](int j) { x[j] = (x[j] - mean) * scale; });
    slopes_[part] = variance > op::kNormEpsilon ? scale : 0;
  }

  int units_;
  const Work* gain_;
  const Work* shift_;
  float forget_bias_;
  float* scratch_;
  float slopes_[op::kNorms] = {};
};

template <typename Row>
BATON_CELL void compute(const op::Cell& cell, const op::LayerNormLstm& op, const Row& row) {
  using Work = typename Row::Work;
  if (past_length(cell, row)) return hold_state(cell, op.hidden, row);
  const Norms<Row> norms(cell, op.norms, row);
  float* after = own<float>(row, cell.after);
  Work* hidden = own<Work>(row, op.hidden);
  row.each([&](int j) {
    after[j] = norms.state(j);
    hidden[j] = Work(norms.output(j) * Row::tanh(after[j]));
  });
}

template <typename Row>
BATON_CELL void compute(const op::Cell& cell, const op::LayerNormLstmBackward& op, const Row& row) {
  using Work = typename Row::Work;
  using N = Norms<Row>;
  if (past_length(cell, row)) return clear_gates(cell, N::kInput, N::kState, row);
  const N norms(cell, op.norms, row);
  const float* before = own<float>(row, cell.before);
  const Work* d_hidden = own<Work>(row, op.d_hidden);
  float* d_cell = own<float>(row, op.d_cell);
  float* d_vectors = own<float>(row, op.d_vectors);
  row.each([&](int j) {
    const float o = norms.output(j);
    const float squashed = Row::tanh(norms.state(j));
    norms.gradient(N::kOutput)[j] = float(d_hidden[j]) * squashed * o * (1 - o);
    norms.gradient(N::kState)[j] = d_cell[j] + float(d_hidden[j]) * o * (1 - squashed * squashed);
  });
  norms.differentiate(N::kState, row, d_vectors);
  row.each([&](int j) {
    const float i = norms.input(j);
    const float f = norms.forget(j);
    const float g = norms.candidate(j);
    const float d_state = norms.gradient(N::kState)[j];
    norms.gradient(N::kInput)[j] = d_state * g * i * (1 - i);
    norms.gradient(N::kForget)[j] = d_state * before[j] * f * (1 - f);
    norms.gradient(N::kCandidate)[j] = d_state * i * (1 - g * g);
    d_cell[j] = d_state * f;
  });
  for (int part = N::kInput; part <= N::kOutput; ++part) {
    norms.differentiate(part, row, d_vectors);
    const float* d = norms.gradient(part);
    Work* gate = own<Work>(row, cell.gates) + part * row.units;
    row.each([=](int j) { gate[j] = Work(d[j]); });
  }
}

}  // namespace baton::cell_math
