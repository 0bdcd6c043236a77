#pragma once

#include "parallel/runtime/executor.h"
#include "src/settings/settings.h"

namespace baton::settings {

/// All options of training but the precision and the limits, which depend on the device and the
/// corpus. Throws std::invalid_argument if the flags contradict each other.
parallel::TrainingOptions update_rule(const Settings& settings);

}  // namespace baton::settings
