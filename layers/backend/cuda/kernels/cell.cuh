#pragma once

// The LSTM cell, for every kernel that ends in one.

#include "layers/backend/cuda/kernels/device_math.cuh"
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

}  // namespace baton::cuda
