#pragma once

#include "src/settings/request.h"

namespace baton::serve {

/// `baton serve`. It returns after SIGTERM or SIGINT, once the requests in hand are answered.
void serve(const settings::Request& request);

}  // namespace baton::serve
