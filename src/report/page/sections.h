#pragma once

#include <string>
#include <vector>

#include "src/report/page/run_files.h"
#include "src/report/run_times.h"

// The parts of the page, as HTML. One that has nothing to draw says how to get it.

namespace baton::report {

/// What a training run has left. Whatever it has not is empty.
struct Run {
  std::string name;
  store::Record settings;
  store::Record summary;
  std::vector<store::Record> metrics;
  std::vector<store::Record> evaluations;
  std::vector<store::Record> samples;
  RunTimes times;
  std::vector<parallel::TimeSpent> rank_shares;
  Timeline timeline;
};

std::string heading(const Run& run);
std::string learning_section(const Run& run);
/// Nothing at all if the run has shown none.
std::string samples_section(const std::vector<store::Record>& samples);
std::string time_section(const Run& run);
std::string timeline_section(const Timeline& timeline);
std::string settings_section(const store::Record& settings);

/// From the first that has measurements, or else the first.
std::string strategy_section(const std::vector<Planning>& plannings);
std::string scaling_section(const std::vector<Planning>& plannings);

}  // namespace baton::report
