#pragma once

#include "src/cli/flags.h"
#include "tests/support/program.h"

namespace baton::testing {

/// What `baton plan` makes of these flags.
inline settings::Settings settings_of(const Arguments& flags) {
  return settings::Request(settings::kPlan, cli::parse_flags(settings::kPlan, flags)).resolve();
}

}  // namespace baton::testing
