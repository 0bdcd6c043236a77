#pragma once

#include "src/metrics/score.h"
#include "src/settings/request.h"

namespace baton::metrics {

ScoreRequest score_request(const settings::Settings& settings);

/// `baton score`: scores standard input.
void score_standard_input(const settings::Request& request);

}  // namespace baton::metrics
