#pragma once

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "parallel/comm/launch/environment.h"
#include "parallel/comm/liveness.h"
#include "parallel/comm/store.h"

namespace baton::parallel {

/// Ties a process to its job, by one connection from each rank to rank 0. A thread of its own sends
/// and hears heartbeats and faults, so it works whatever the rank's thread is blocked in.
class Supervisor : public Store {
 public:
  virtual Liveness& liveness() = 0;

  /// Waits for all ranks. Returns the IP address at which they can reach this one.
  virtual std::string join() = 0;
  /// Waits until every rank has done its work. Nothing that follows is a failure of the job.
  virtual void finish() = 0;
  /// The last step, once the rank has let go of its links. Rank 0 sees the others out.
  virtual void leave() {}
  /// Ends the job after this rank has thrown. Rank 0 throws the reason; the others exit.
  [[noreturn]] virtual void fail(const std::exception_ptr& error) = 0;

  std::string fetch(const std::string& key) final;

 protected:
  /// Rank 0's address, published once all have joined.
  static constexpr const char* kAddressKey = "address";
  /// Published once all have published their `done_key`.
  static constexpr const char* kFinishedKey = "finished";
  static std::string done_key(int rank) { return "done " + std::to_string(rank); }

  /// How long processes get to start, or to exit, which a short stall time-out must not cut off.
  static double patience(double stall_seconds) { return std::max(stall_seconds, 10.0); }
  /// A fault if the launcher that started this process has died.
  static std::optional<Fault> check_launcher(const Launch& launch);

  /// Keeps this process's copy of a published value.
  void remember(const std::string& key, const std::string& value);

 private:
  std::mutex entries_mutex_;
  std::condition_variable_any entry_added_;
  std::map<std::string, std::string> entries_;
};

/// Rank 0's supervisor. It starts the other ranks, unless a launcher has.
std::unique_ptr<Supervisor> lead(const Launch& launch, const JobOptions& options);
/// Another rank's. Throws if rank 0 cannot be reached, or refuses this rank.
std::unique_ptr<Supervisor> follow(const Launch& launch, const JobOptions& options);

}  // namespace baton::parallel
