#pragma once

#include "src/settings/request.h"

namespace baton::convert {

/// `baton import`: makes a model folder from one of tensorflow/nmt.
void import_model(const settings::Request& request);

/// `baton export`: makes a folder with only what translating needs, in the chosen precision.
void export_model(const settings::Request& request);

}  // namespace baton::convert
