#pragma once

#include <string>
#include <vector>

#include "src/settings/request.h"

// `command` is the program's arguments, with which the other local ranks are started.

namespace baton::plan {

/// `baton plan`.
void show_plans(const settings::Request& request, const std::vector<std::string>& command);

/// `baton compare`.
void compare_plans(const settings::Request& request, const std::vector<std::string>& command);

}  // namespace baton::plan
