#pragma once

#include "src/settings/request.h"

namespace baton::metrics {

/// `baton score`: scores standard input.
void score_standard_input(const settings::Request& request);

}  // namespace baton::metrics
