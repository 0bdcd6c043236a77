#pragma once

#include <string>
#include <vector>

#include "parallel/comm/communicator.h"

namespace baton::parallel {

/// Of this machine. Empty if it is unknown.
std::string host_name();

/// Each rank's machine, numbered from zero in the order of the ranks. Every rank calls it.
std::vector<int> find_machines(Control& control);

}  // namespace baton::parallel
