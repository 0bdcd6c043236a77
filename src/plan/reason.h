#pragma once

#include <string>

#include "src/plan/planning.h"

namespace baton::plan {

/// Why the chosen plan is the one, in a few plain sentences with their numbers.
std::string reason_for(const Planning& planning);

/// To about three digits, without the unit.
std::string milliseconds(double seconds);

}  // namespace baton::plan
