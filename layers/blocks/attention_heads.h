#pragma once

#include "layers/backend/device.h"

/// Attention with several heads. Each has an equal share of the columns of the queries, keys and
/// values, and a softmax of its own. Alignments and scores hold the heads side by side.
namespace baton::blocks {

void run_heads(Stream& stream, const op::Attend& all, int heads);
void run_heads(Stream& stream, const op::AttendBackward& all, int heads);
void run_heads(Stream& stream, const op::MemoryBackward& all, int heads);

}  // namespace baton::blocks
