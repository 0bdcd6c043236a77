#pragma once

#include <vector>

#include "parallel/plan/program.h"

namespace baton::parallel {

/// The passes of one replica of a chain's stage, in the order that the plan's schedule gives them.
/// Each covers all the stage's blocks, and has no slot yet.
std::vector<Action> order_passes(const Plan& plan, int stage, int replica);

}  // namespace baton::parallel
