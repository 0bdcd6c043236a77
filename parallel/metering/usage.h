#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "parallel/plan/plan.h"

namespace baton::parallel {

/// What a device's time goes to. In all but the first it has nothing to compute.
enum class Use : std::uint8_t {
  kCompute,
  kCommunication,  ///< Waiting that links of infinite speed would end.
  kPipelineIdle,   ///< Waiting for other ranks that would remain even then.
  kData,
  kEvaluation,
  kSaving,
  kHost,  ///< The host packs a batch, records a graph, launches kernels one by one, or logs.
};

inline constexpr std::array kUses = {Use::kCompute, Use::kCommunication, Use::kPipelineIdle,
                                     Use::kData,    Use::kEvaluation,    Use::kSaving,
                                     Use::kHost};

/// Seconds for each use.
class TimeSpent {
 public:
  double& operator[](Use use) { return seconds_[static_cast<std::size_t>(use)]; }
  double operator[](Use use) const { return seconds_[static_cast<std::size_t>(use)]; }
  double total() const { return std::accumulate(seconds_.begin(), seconds_.end(), 0.0); }
  double share(Use use) const { return total() > 0 ? (*this)[use] / total() : 0; }

 private:
  std::array<double, kUses.size()> seconds_{};
};

/// A stretch of a device's time.
struct Span {
  double begin = 0;  ///< Seconds since 1970, by the clock of the rank's machine.
  double end = 0;
  std::int64_t step = 0;  ///< The update that it belongs to, or leads up to.
  Use use = Use::kCompute;
  std::string name;    ///< For compute the passes, such as "forward 2".
  std::string detail;  ///< The actions, as `describe` words them.
};

struct RankUsage {
  std::string role;  ///< Such as "embedding/source to encoder/layer2".
  TimeSpent spent;
  std::vector<Span> spans;  ///< Of the last updates that were timed in detail, in order.
};

/// Where the time of a job went.
struct Usage {
  Plan plan;
  std::vector<RankUsage> ranks;  ///< Those within the plan.

  TimeSpent mean() const;
};

}  // namespace baton::parallel
