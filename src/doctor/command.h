#pragma once

#include <string>
#include <vector>

#include "src/settings/request.h"

namespace baton::doctor {

/// `baton doctor`. It prints its diagnosis, and then throws if a check has failed. `command` is the
/// program's arguments, with which more ranks are started.
void examine(const settings::Request& request, const std::vector<std::string>& command);

}  // namespace baton::doctor
