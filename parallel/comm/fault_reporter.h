#pragma once

#include <exception>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "parallel/comm/liveness.h"
#include "parallel/comm/timing.h"

namespace baton::parallel {

/// How long rank 0 has, after a failure, to come back from its work before its process is ended.
inline constexpr double kGraceSeconds = 5;

/// Decides, for a whole job, whether it has failed and who is to blame. One failure sets off many
/// others, and the user is told only of the one that explains the rest. Safe on any thread.
class FaultReporter {
 public:
  FaultReporter(int ranks, double stall_seconds, double grace_seconds);

  /// Stopped once the job has failed.
  std::stop_token failure() const { return failure_.get_token(); }

  /// A rank is watched from its first heartbeat on.
  void observe(int rank, const Heartbeat& heartbeat);
  void report(const Fault& fault);

  /// To be called every tick. Returns the message once the grace after a failure has run out.
  std::optional<std::string> tick();

  /// Waits until the job has failed, and throws the reason. `own` is what rank 0 threw, if
  /// anything.
  [[noreturn]] void throw_verdict(const std::exception_ptr& own);

 private:
  struct Watched {
    bool seen = false;
    Heartbeat heartbeat;
    double heard = 0;  ///< When the latest heartbeat came.
    double moved = 0;  ///< When its steps last went up.
  };

  void note(const Fault& fault);
  std::optional<Fault> find_stall(double now) const;
  std::optional<Fault> find_deadlock(double now) const;

  double stall_seconds_;
  double grace_seconds_;
  std::stop_source failure_;
  std::mutex mutex_;
  AwakeClock clock_;
  std::vector<Watched> ranks_;
  std::optional<Fault> fault_;
  double verdict_at_ = 0;
};

/// Writes the one message of a job that cannot end by an exception.
void print_failure(const std::string& message);
/// Writes a remark on how the job is starting.
void print_notice(const std::string& message);

}  // namespace baton::parallel
