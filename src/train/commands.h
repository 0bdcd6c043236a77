#pragma once

#include <string>
#include <vector>

#include "src/settings/request.h"

// `command` is the program's arguments, with which the other local ranks are started.

namespace baton::train {

/// `baton train`. It returns only if the run is finished: at its last step, or by early stopping.
void train(const settings::Request& request, const std::vector<std::string>& command);

struct Observer;
/// The same on one rank, for `train_in_process`. It also returns when `observer` stops the run.
void train_observed(const settings::Request& request, Observer& observer);

/// `baton bench`: times whole updates on random words.
void bench(const settings::Request& request, const std::vector<std::string>& command);

}  // namespace baton::train
