#include <array>
#include <cmath>

#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {
namespace {

/// One unit's input, forget, candidate and output gate.
using Gates = std::array<double, 4>;

Gates get_gates(const Tensor& gates, std::int64_t row, std::int64_t unit) {
  Gates values;
  for (int k = 0; k < 4; ++k) values[k] = get(gates, row, k * (gates.cols / 4) + unit);
  return values;
}

void set_gates(const Tensor& gates, std::int64_t row, std::int64_t unit, const Gates& values) {
  for (int k = 0; k < 4; ++k) set(gates, row, k * (gates.cols / 4) + unit, values[k]);
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

bool inside(const Tensor& lengths, std::int64_t sentence, std::int64_t position) {
  return !lengths || position < get_int(lengths, sentence);
}

/// Past the end of a sentence all but `cell` are zero.
struct Unit {
  double cell = 0;
  double hidden = 0;
  Gates gates{};
};

Unit advance(const Gates& sum, const Gates& bias, double forget_bias, double before) {
  const double i = sigmoid(sum[0] + bias[0]);
  const double f = sigmoid(sum[1] + bias[1] + forget_bias);
  const double g = std::tanh(sum[2] + bias[2]);
  const double o = sigmoid(sum[3] + bias[3]);
  const double cell = f * before + i * g;
  return {cell, o * std::tanh(cell), {i, f, g, o}};
}

/// Returns the gradient of the gates' sums, and takes `d_cell` one position back.
Gates retreat(const Gates& gates, double before, double after, double d_hidden, double& d_cell) {
  const auto [i, f, g, o] = gates;
  const double squashed = std::tanh(after);
  const double d_after = d_cell + d_hidden * o * (1 - squashed * squashed);
  d_cell = d_after * f;
  return {d_after * g * i * (1 - i), d_after * before * f * (1 - f), d_after * i * (1 - g * g),
          d_hidden * squashed * o * (1 - o)};
}

/// A layer's reserve.
struct Saved {
  explicit Saved(const op::LstmSequence& layer)
      : gates(Tensor::dense(layer.reserve, DType::kF64, layer.input.rows, 4 * layer.units())),
        cells(Tensor::dense(gates.as<double>() + gates.size(), DType::kF64, layer.hidden.rows,
                            layer.units())) {}

  Tensor gates;  // [T B, 4H], and their gradient after backward.
  Tensor cells;  // [(T + 1) B, H]
};

/// [input, h] for these rows of the sequence.
Matrix joined_inputs(const op::LstmSequence& layer, std::int64_t first, std::int64_t count) {
  Matrix joined(count, layer.weights.cols);
  Matrix(layer.input.slice_rows(first, count)).store(joined.view().slice_cols(0, layer.input.cols));
  Matrix(layer.hidden.slice_rows(first, count))
      .store(joined.view().slice_cols(layer.input.cols, layer.units()));
  return joined;
}

}  // namespace

void run(const op::LstmStep& step) {
  const op::Cell& cell = step.cell;
  Matrix sums = times_transposed(Matrix(step.input), Matrix(step.weights));
  if (step.add_gates) Matrix(cell.gates).store(sums.view(), true);
  for (std::int64_t b = 0; b < step.hidden.rows; ++b) {
    for (std::int64_t u = 0; u < step.hidden.cols; ++u) {
      Unit unit{get(cell.before, b, u)};
      if (inside(cell.lengths, b, cell.position)) {
        unit = advance(get_gates(sums.view(), b, u), get_gates(step.bias, 0, u), step.forget_bias,
                       unit.cell);
      }
      const double output = unit.hidden + get(step.residual, b, u);
      set_gates(cell.gates, b, u, unit.gates);
      set(cell.after, b, u, unit.cell);
      set(step.hidden, b, u, unit.hidden);
      set(step.output, b, u, output);
      set(step.dropped, b, u, output * mask(step.dropout, b, u));
    }
  }
}

void run(const op::LstmStepBackward& step) {
  const op::Cell& cell = step.cell;
  Matrix product(step.d_cell.rows, step.d_cell.cols);
  if (step.above) {
    product = times_transposed(Matrix(step.above), Matrix(step.weights, true));
    product.store(step.product);
  }
  for (std::int64_t b = 0; b < step.d_cell.rows; ++b) {
    for (std::int64_t u = 0; u < step.d_cell.cols; ++u) {
      const double d_output = get(step.d_output, b, u) + product(b, u) * mask(step.dropout, b, u);
      set(step.d_residual, b, u, d_output);
      Gates d_gates{};
      double d_cell = get(step.d_cell, b, u);
      if (inside(cell.lengths, b, cell.position)) {
        d_gates = retreat(get_gates(cell.gates, b, u), get(cell.before, b, u),
                          get(cell.after, b, u), d_output + get(step.d_recurrent, b, u), d_cell);
      }
      set_gates(cell.gates, b, u, d_gates);
      set(step.d_cell, b, u, d_cell);
    }
  }
}

std::size_t reserve_bytes(const LstmShape& shape) {
  return (5 * shape.time + 1) * shape.batch * shape.units * sizeof(double);
}

void run(const op::LstmForward& forward) {
  const op::LstmSequence& layer = forward.layer;
  const Saved saved(layer);
  const Matrix weights(layer.weights);
  Matrix cells = layer.first_cell ? Matrix(layer.first_cell) : Matrix(layer.batch, layer.units());
  cells.store(saved.cells.at_time(0, layer.batch));
  for (std::int64_t t = 0; t < layer.time(); ++t) {
    Matrix sums = times_transposed(joined_inputs(layer, t * layer.batch, layer.batch), weights);
    for (std::int64_t b = 0; b < layer.batch; ++b) {
      for (std::int64_t u = 0; u < layer.units(); ++u) {
        Unit unit{cells(b, u)};
        if (inside(layer.lengths, b, t)) {
          unit = advance(get_gates(sums.view(), b, u), get_gates(layer.bias, 0, u),
                         layer.forget_bias, unit.cell);
        }
        cells(b, u) = unit.cell;
        set_gates(saved.gates, t * layer.batch + b, u, unit.gates);
        set(layer.hidden, (t + 1) * layer.batch + b, u, unit.hidden);
      }
    }
    cells.store(saved.cells.at_time(t + 1, layer.batch));
  }
  cells.store(forward.last_cell);
}

void run(const op::LstmBackward& backward) {
  const op::LstmSequence& layer = backward.layer;
  const Saved saved(layer);
  const std::int64_t inputs = layer.input.cols;
  const Matrix weights(layer.weights, true);
  Matrix d_joined(layer.batch, layer.weights.cols);  // Of [input, h] at the following position.
  Matrix d_cells =
      backward.d_last_cell ? Matrix(backward.d_last_cell) : Matrix(layer.batch, layer.units());
  for (std::int64_t t = layer.time() - 1; t >= 0; --t) {
    for (std::int64_t b = 0; b < layer.batch; ++b) {
      if (!inside(layer.lengths, b, t)) continue;
      const std::int64_t row = t * layer.batch + b;
      for (std::int64_t u = 0; u < layer.units(); ++u) {
        const double d_hidden = get(backward.d_hidden, row, u) + d_joined(b, inputs + u);
        set_gates(saved.gates, row, u,
                  retreat(get_gates(saved.gates, row, u), get(saved.cells, row, u),
                          get(saved.cells, row + layer.batch, u), d_hidden, d_cells(b, u)));
      }
    }
    d_joined = times_transposed(Matrix(saved.gates.at_time(t, layer.batch)), weights);
    Matrix(d_joined.view().slice_cols(0, inputs)).store(backward.d_input.at_time(t, layer.batch));
  }
  Matrix(d_joined.view().slice_cols(inputs, layer.units())).store(backward.d_first_hidden);
  d_cells.store(backward.d_first_cell);
}

void run(const op::LstmWeightGradient& gradient) {
  const Tensor d_gates = Saved(gradient.layer).gates;
  Matrix joined = joined_inputs(gradient.layer, 0, d_gates.rows);
  times_transposed(Matrix(d_gates, true), Matrix(joined.view(), true))
      .store(gradient.d_weights, gradient.accumulate);
  run(op::SumRows{d_gates, gradient.d_bias, gradient.accumulate});
}

}  // namespace baton::reference
