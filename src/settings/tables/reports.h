#pragma once

#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in reports.cpp.
struct ReportSettings {
  int steps_per_stats{}, steps_per_checkpoint{}, steps_per_external_eval{}, num_keep_ckpts{};
  std::vector<std::string> metrics;
  bool avg_ckpts{};
};

}  // namespace baton::settings
