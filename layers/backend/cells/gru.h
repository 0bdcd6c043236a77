#pragma once

#include "layers/backend/cells/row.h"

namespace baton::cell_math {

template <typename Row>
struct GruParts {
  using Work = typename Row::Work;

  BATON_CELL GruParts(const op::Cell& cell, const Row& row)
      : reset(own<Work>(row, cell.gates)),
        update(reset + row.units),
        candidate(update + row.units),
        reset_hidden(candidate + row.units) {}

  Work* reset;
  Work* update;
  Work* candidate;
  Work* reset_hidden;
};

template <typename Row>
BATON_CELL void compute(const op::Cell& cell, const op::GruGates& op, const Row& row) {
  using Work = typename Row::Work;
  const GruParts<Row> gates(cell, row);
  const Work* reset_bias = static_cast<const Work*>(op.bias.data);
  const Work* update_bias = reset_bias + row.units;
  const Work* previous = own<Work>(row, op.previous);
  row.each([=](int j) {
    const float r = Row::sigmoid(float(gates.reset[j]) + float(reset_bias[j]));
    gates.reset[j] = Work(r);
    gates.update[j] = Work(Row::sigmoid(float(gates.update[j]) + float(update_bias[j])));
    gates.reset_hidden[j] = Work(r * float(previous[j]));
  });
}

template <typename Row>
BATON_CELL void compute(const op::Cell& cell, const op::GruState& op, const Row& row) {
  using Work = typename Row::Work;
  if (past_length(cell, row)) return hold_state(cell, op.hidden, row);
  const GruParts<Row> gates(cell, row);
  const Work* bias = static_cast<const Work*>(op.bias.data);
  const float* before = own<float>(row, cell.before);
  float* after = own<float>(row, cell.after);
  Work* hidden = own<Work>(row, op.hidden);
  row.each([=](int j) {
    const float n = Row::tanh(float(gates.candidate[j]) + float(bias[j]));
    const float h = n + float(gates.update[j]) * (before[j] - n);
    gates.candidate[j] = Work(n);
    after[j] = h;
    hidden[j] = Work(h);
  });
}

template <typename Row>
BATON_CELL void compute(const op::Cell& cell, const op::GruStateBackward& op, const Row& row) {
  using Work = typename Row::Work;
  if (past_length(cell, row)) return clear_gates(cell, 1, 3, row);
  const GruParts<Row> gates(cell, row);
  const float* before = own<float>(row, cell.before);
  const Work* d_hidden = own<Work>(row, op.d_hidden);
  float* d_cell = own<float>(row, op.d_cell);
  row.each([=](int j) {
    const float u = float(gates.update[j]);
    const float n = float(gates.candidate[j]);
    const float d_after = d_cell[j] + float(d_hidden[j]);
    gates.update[j] = Work(d_after * (before[j] - n) * u * (1 - u));
    gates.candidate[j] = Work(d_after * (1 - u) * (1 - n * n));
    d_cell[j] = d_after * u;
  });
}

template <typename Row>
BATON_CELL void compute(const op::Cell& cell, const op::GruGatesBackward& op, const Row& row) {
  using Work = typename Row::Work;
  Work* reset = GruParts<Row>(cell, row).reset;
  const Work* previous = own<Work>(row, op.previous);
  Work* d_previous = own<Work>(row, op.d_previous);
  row.each([=](int j) {
    const float r = float(reset[j]);
    const float through = float(d_previous[j]) * r;
    reset[j] = Work(through * float(previous[j]) * (1 - r));
    d_previous[j] = Work(through);
  });
}

}  // namespace baton::cell_math
