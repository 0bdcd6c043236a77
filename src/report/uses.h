#pragma once

#include <array>
#include <string_view>

#include "parallel/metering/usage.h"
#include "src/base/json.h"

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

/// Reads a JSON object that has a number for each use.
inline parallel::TimeSpent time_spent_in(const store::Record& record) {
  parallel::TimeSpent spent;
  for (const parallel::Use use : parallel::kUses) {
    spent[use] = record.number(names_of(use).key).value_or(0);
  }
  return spent;
}

}  // namespace baton::report
