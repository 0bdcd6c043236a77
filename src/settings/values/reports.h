#pragma once

#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in tables/reports.cpp.
struct ReportSettings {
  int steps_per_stats{}, steps_per_checkpoint{}, steps_per_external_eval{}, num_keep_ckpts{};
  std::vector<std::string> metrics;
  bool avg_ckpts{}, trace{};
  int trace_steps{}, sample_translations{};
  double input_delay_ms{};

  // `baton report`.
  std::string output, compare_json;
  std::vector<std::string> plan_json;
};

}  // namespace baton::settings
