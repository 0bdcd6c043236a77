#pragma once

#include <string>

#include "parallel/metering/usage.h"
#include "src/base/json.h"
#include "src/settings/settings.h"

namespace baton::report {

/// Where the time of a run went, what held it back, and what to do about that.
class TimeAccount {
 public:
  /// `usage` must outlive it.
  TimeAccount(const parallel::Usage& usage, const settings::Settings& settings,
              const DeviceInfo& device, double startup_seconds);

  /// Several lines for the console.
  std::string describe() const;
  void add_to(store::Record& summary) const;

 private:
  const parallel::Usage& usage_;
  parallel::TimeSpent mean_;
  double startup_seconds_;
  std::string device_;
  parallel::Use bottleneck_;
  std::string remedy_;
};

}  // namespace baton::report
