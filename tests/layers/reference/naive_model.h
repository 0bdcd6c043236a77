#pragma once

#include <vector>

#include "layers/batch.h"
#include "layers/model/model.h"
#include "tests/layers/reference/matrix.h"

namespace baton::reference {

/// The summed token losses of one sentence, computed a word at a time from tensorflow/nmt's
/// equations. It uses no block or operation, and takes only settings and the names of the
/// parameters from `model`. `sentence` is the place in the batch, for dropout; a null `step` turns
/// dropout off. With `whole`, it is what training minimises, and otherwise the plain cross-entropy.
double naive_loss(const Model& model, const std::vector<Matrix>& parameters,
                  const SentencePair& pair, std::int32_t sentence, const StepInputs* step,
                  bool whole = false);

}  // namespace baton::reference
