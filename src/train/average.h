#pragma once

#include "src/settings/request.h"
#include "src/store/model_folder.h"

namespace baton::train {

/// The mean weights of the `last` sound checkpoints in a folder, or with zero of them all. Its
/// path and progress are the newest one's.
store::Loaded average_kept(const store::ModelFolder& folder, int last);

/// `baton average`: writes a model folder with the mean of several checkpoints.
void average(const settings::Request& request);

}  // namespace baton::train
