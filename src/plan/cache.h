#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "parallel/planner/profiling/profile.h"
#include "parallel/planner/profiling/workload.h"
#include "src/settings/settings.h"

namespace baton::plan {

/// What has been timed for one workload in one job.
struct Timings {
  parallel::Profile profile;             ///< It may be empty.
  std::map<std::string, double> trials;  ///< A step's seconds, by the digest of the plan.
};

std::string digest(std::string_view text);

/// The settings that timings may depend on. They come from the option table: every option that
/// describes an update counts unless it is known not to, so a new one cannot meet stale timings.
std::string describe_timed_settings(const settings::Settings& settings);

/// The key of a job's timings: its ranks, settings and batches. Every rank calls it, and rank 0
/// gets the whole text.
std::string describe_circumstances(parallel::Rank& rank, const settings::Settings& settings,
                                   const parallel::Workload& workload);

/// One file in the user's cache folder. Nothing that goes wrong with it is an error.
class Cache {
 public:
  /// `circumstances` are all that the timings depend on, but for the program itself.
  explicit Cache(const std::string& circumstances);

  /// Empty if the file is absent or damaged.
  Timings read() const;
  /// It also removes the oldest files, once there are many.
  void write(const Timings& timings) const;

 private:
  std::filesystem::path path_;  // Empty if there is no cache folder.
};

}  // namespace baton::plan
