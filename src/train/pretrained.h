#pragma once

#include <vector>

#include "layers/parameters.h"
#include "src/base/json.h"
#include "src/inputs/inputs.h"
#include "src/settings/settings.h"

// The vectors of --embed_prefix.

namespace baton::train {

/// Adds to the `facts` of a new run which sides have vectors, and which of their words. They are
/// saved with the model, so a resumed run needs no vector file.
void find_pretrained(const settings::Settings& settings, store::Record& facts);

/// The embedding tables that have vectors. Rows that are to be trained are zero.
std::vector<HostTensor> read_pretrained(const Inputs& inputs);

}  // namespace baton::train
