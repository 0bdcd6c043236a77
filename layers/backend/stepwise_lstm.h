#pragma once

#include "layers/backend/device.h"
#include "layers/backend/fused.h"

/// An LSTM layer made of smaller operations: one product over the whole input, and then the
/// stream's fused kernel or else a step for each position. Any back end can run its whole-layer
/// operations this way.
namespace baton::stepwise {

std::size_t reserve_bytes(const LstmShape& shape);

void run(Stream& stream, const op::LstmForward& forward);
void run(Stream& stream, const op::LstmBackward& backward);
void run(Stream& stream, const op::LstmWeightGradient& gradient);

/// What `run` offers to the stream.
fused::Sequence as_fused(const op::LstmForward& forward);
fused::SequenceBackward as_fused(const op::LstmBackward& backward);

/// [T B, 4H], in the layer's reserve unless it has them apart.
Tensor gates_of(const op::LstmSequence& layer);
LstmShape shape_of(const op::LstmSequence& layer);

}  // namespace baton::stepwise
