#pragma once

#include "layers/model_config.h"

namespace baton::settings {

/// Throws std::invalid_argument, in the words of the flags, if they contradict each other.
ModelConfig checked_model(const ModelConfig& config);

}  // namespace baton::settings
