#pragma once

// The LSTM cell, for every kernel that ends in one. Each direction is split in two, so that a
// kernel can ask for its operands early and use them once its product is ready.

#include "layers/backend/cuda/device_math.cuh"
#include "layers/backend/ops.h"

namespace baton::cuda {

enum Gate { kInputGate, kForgetGate, kCandidate, kOutputGate, kGates };

/// Turns the gates' sums into their activations, moves `cell` on, and returns h.
template <typename T>
BATON_DEVICE float cell_forward(float (&gates)[kGates], float& cell, bool live) {
#pragma unroll
  for (int g = 0; g < kGates; ++g) {
    const float activation = g == kCandidate ? tanh_for<T>(gates[g]) : sigmoid_for<T>(gates[g]);
    gates[g] = live ? activation : 0;
  }
  if (live) cell = gates[kForgetGate] * cell + gates[kInputGate] * gates[kCandidate];
  return gates[kOutputGate] * tanh_for<T>(cell);
}

/// Turns the gates' activations into the gradients of their sums, and moves `d_cell` back.
template <typename T>
BATON_DEVICE void cell_backward(float (&gates)[kGates], float before, float after, float d_hidden,
                                float& d_cell, bool live) {
  const float i = gates[kInputGate];
  const float f = gates[kForgetGate];
  const float g = gates[kCandidate];
  const float o = gates[kOutputGate];
  const float squashed = tanh_for<T>(after);
  const float d = d_cell + d_hidden * o * (1 - squashed * squashed);
  gates[kInputGate] = live ? d * g * i * (1 - i) : 0;
  gates[kForgetGate] = live ? d * before * f * (1 - f) : 0;
  gates[kCandidate] = live ? d * i * (1 - g * g) : 0;
  gates[kOutputGate] = live ? d_hidden * squashed * o * (1 - o) : 0;
  if (live) d_cell = d * f;
}

BATON_DEVICE int length_of(const Tensor& lengths, int row) {
  return lengths.data == nullptr ? INT_MAX : *at<int>(lengths, 0, row);
}

/// N units of one sentence in an op::LstmStep.
template <typename T, int N>
struct StepCell {
  Packed<T, N> sums[kGates];
  Packed<T, N> bias[kGates];
  Packed<float, N> before;
  Packed<T, N> residual;
  int length;

  BATON_DEVICE void load(const op::LstmStep& op, int row, int unit, bool add_gates) {
    const int units = op.hidden.cols;
#pragma unroll
    for (int g = 0; g < kGates; ++g) {
      sums[g] = add_gates ? fetch<T, N>(op.cell.gates, row, g * units + unit) : Packed<T, N>{};
      bias[g] = fetch<T, N>(op.bias, 0, g * units + unit);
    }
    before = fetch<float, N>(op.cell.before, row, unit);
    residual = fetch<T, N>(op.residual, row, unit);
    length = length_of(op.cell.lengths, row);
  }

  BATON_DEVICE void finish(const op::LstmStep& op, int row, int unit, Floats<N> (&product)[kGates],
                           const RowMask& mask) const {
    Floats<N> cell = widen(before);
    Floats<N> hidden;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      float gates[kGates];
#pragma unroll
      for (int g = 0; g < kGates; ++g) {
        gates[g] = product[g][i] + static_cast<float>(sums[g].values[i]) +
                   static_cast<float>(bias[g].values[i]);
      }
      gates[kForgetGate] += op.forget_bias;
      hidden[i] = cell_forward<T>(gates, cell[i], op.cell.position < length);
#pragma unroll
      for (int g = 0; g < kGates; ++g) product[g][i] = gates[g];
    }
    write<T>(op.hidden, row, unit, hidden);
    hidden += widen(residual);
    write<T>(op.output, row, unit, hidden);
    write<T>(op.dropped, row, unit, drop(hidden, mask, unit));
    write<float>(op.cell.after, row, unit, cell);
#pragma unroll
    for (int g = 0; g < kGates; ++g) {
      write<T>(op.cell.gates, row, g * op.hidden.cols + unit, product[g]);
    }
  }
};

/// N units of one sentence in an op::LstmStepBackward.
template <typename T, int N>
struct BackwardCell {
  Packed<T, N> activations[kGates];
  Packed<float, N> before;
  Packed<float, N> after;
  Packed<float, N> d_after;
  Packed<T, N> d_output;
  Packed<T, N> d_recurrent;
  int length;

  BATON_DEVICE void load(const op::LstmStepBackward& op, int row, int unit) {
#pragma unroll
    for (int g = 0; g < kGates; ++g) {
      activations[g] = fetch<T, N>(op.cell.gates, row, g * op.d_cell.cols + unit);
    }
    before = fetch<float, N>(op.cell.before, row, unit);
    after = fetch<float, N>(op.cell.after, row, unit);
    d_after = fetch<float, N>(op.d_cell, row, unit);
    d_output = fetch<T, N>(op.d_output, row, unit);
    d_recurrent = fetch<T, N>(op.d_recurrent, row, unit);
    length = length_of(op.cell.lengths, row);
  }

  BATON_DEVICE void finish(const op::LstmStepBackward& op, int row, int unit,
                           const Floats<N>& product, const RowMask& mask) const {
    Floats<N> d_hidden = drop(product, mask, unit);
    d_hidden += widen(d_output);
    write<T>(op.d_residual, row, unit, d_hidden);
    d_hidden += widen(d_recurrent);
    Floats<N> d_cell = widen(d_after);
    Floats<N> d_gates[kGates];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      float gates[kGates];
#pragma unroll
      for (int g = 0; g < kGates; ++g) gates[g] = static_cast<float>(activations[g].values[i]);
      cell_backward<T>(gates, before.values[i], after.values[i], d_hidden[i], d_cell[i],
                       op.cell.position < length);
#pragma unroll
      for (int g = 0; g < kGates; ++g) d_gates[g][i] = gates[g];
    }
#pragma unroll
    for (int g = 0; g < kGates; ++g) {
      write<T>(op.cell.gates, row, g * op.d_cell.cols + unit, d_gates[g]);
    }
    write<float>(op.d_cell, row, unit, d_cell);
  }
};

}  // namespace baton::cuda
