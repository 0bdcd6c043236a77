#pragma once

#include "layers/backend/device.h"

/// An LSTM layer made of smaller operations: one product over the whole input, then a step for
/// each position. Any back end can run its whole-layer operations this way.
namespace baton::stepwise {

std::size_t reserve_bytes(const LstmShape& shape);

void run(Stream& stream, const op::LstmForward& forward);
void run(Stream& stream, const op::LstmBackward& backward);
void run(Stream& stream, const op::LstmWeightGradient& gradient);

LstmShape shape_of(const op::LstmSequence& layer);

}  // namespace baton::stepwise
