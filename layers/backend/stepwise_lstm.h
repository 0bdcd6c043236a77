#pragma once

#include "layers/backend/device.h"

/// An LSTM layer made of smaller operations: one product over the whole input, then a step for
/// each position. Any back end can run its whole-layer operations this way.
namespace baton::stepwise {

std::size_t reserve_bytes(const LstmShape& shape);

/// A back end's own way through all positions, in place of the steps. Forward, it turns `gates`
/// [T B, 4H] from the input's share into activations, and fills `cells` [(T + 1) B, H] and the
/// operation's outputs. Backward, it turns `gates` into their gradient, and fills the outputs other
/// than `d_input`.
using Recurrence = std::function<void(const Tensor& gates, const Tensor& cells)>;

void run(Stream& stream, const op::LstmForward& forward, const Recurrence& recurrence = {});
void run(Stream& stream, const op::LstmBackward& backward, const Recurrence& recurrence = {});
void run(Stream& stream, const op::LstmWeightGradient& gradient);

/// The `gates` of a Recurrence, in the layer's reserve unless it has them apart.
Tensor gates_of(const op::LstmSequence& layer);
LstmShape shape_of(const op::LstmSequence& layer);

}  // namespace baton::stepwise
