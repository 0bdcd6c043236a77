#pragma once

#include "src/base/json.h"
#include "src/settings/request.h"

namespace baton::train {

/// The settings that a new run takes from the model of --init_from, unless it gives its own.
/// Throws std::invalid_argument if its flags contradict the model's shape.
store::Record settings_for_fine_tuning(const settings::Request& request);

/// Whether a new run scores the weights that it starts from, so that it must beat them.
inline bool scores_step_0(const settings::Settings& settings) {
  return !settings.init_from.empty() && !settings.init_weights_only;
}

}  // namespace baton::train
