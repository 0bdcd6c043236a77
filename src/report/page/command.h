#pragma once

#include "src/settings/request.h"

namespace baton::report {

/// `baton report`: writes one self-contained HTML page about a training run.
void write_page(const settings::Request& request);

}  // namespace baton::report
