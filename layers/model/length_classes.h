#pragma once

#include <vector>

#include "layers/batch.h"

// Batches by token count hold many short sentences or few long ones. Their lengths come in steps,
// so that few graphs serve them all, and memory can be measured for each step.

namespace baton {

/// The next of 8, 10, 12 ... 32, 36, 40 ... 64, 72 and so on. Above 16 it adds less than an eighth.
int padded_length(int length);

/// How many sentences of this padded length fit into `positions`. It is at least one.
int sentences_within(int positions, int length);

/// Limits without `positions`, the shortest first. A batch within `limits` is within one of them.
std::vector<BatchLimits> fullest_batches(const BatchLimits& limits);

}  // namespace baton
