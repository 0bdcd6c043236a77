#pragma once

#include <vector>

#include "layers/batch.h"
#include "layers/model/model.h"
#include "tests/layers/reference/matrix.h"

namespace baton::reference {

/// The summed token losses of one sentence, computed a word at a time from tensorflow/nmt's
/// equations. It uses no block or operation, and takes only settings and the names of the
/// parameters from `model`. `sentence` is the place in the batch, for dropout; a null `step` turns
/// dropout off. The labels are smoothed by `smoothing`, whatever the model says.
double naive_loss(const Model& model, const std::vector<Matrix>& parameters,
                  const SentencePair& pair, std::int32_t sentence, const StepInputs* step,
                  double smoothing = 0);

}  // namespace baton::reference
