#pragma once

#include "src/settings/request.h"

namespace baton::convert {

/// `baton import`: makes a model folder from one of tensorflow/nmt.
void import_model(const settings::Request& request);

}  // namespace baton::convert
