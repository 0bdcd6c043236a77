#pragma once

#include <array>
#include <string_view>

#include "parallel/metering/usage.h"

namespace baton::report {

/// What a use of a device's time is called.
struct UseNames {
  std::string_view key;         ///< In JSON.
  std::string_view label;       ///< Beside its share.
  std::string_view bottleneck;  ///< As the cause of a slow run.
};

inline const UseNames& names_of(parallel::Use use) {
  static constexpr std::array<UseNames, parallel::kUses.size()> kNames = {{
      {"compute", "compute", "compute"},
      {"communication", "communication", "communication"},
      {"pipeline_idle", "pipeline idle time", "pipeline idle time"},
      {"data", "waiting for data", "data loading"},
      {"evaluation", "evaluation", "evaluation"},
      {"saving", "saving", "saving"},
      {"host", "waiting for the host", "host"},
  }};
  return kNames[static_cast<std::size_t>(use)];
}

}  // namespace baton::report
