#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "parallel/comm/launch/environment.h"

namespace baton::parallel {

/// The processes that rank 0 has started for the other ranks. Safe on any thread.
class Children {
 public:
  struct Exit {
    bool success = false;
    std::string message;  ///< Such as "rank 2 exited with status 7".
  };

  Children() = default;
  ~Children() { kill_all(); }
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;

  /// Starts this program again for ranks 1 and up. They die with the calling thread.
  void start(const Launch& launch, const std::vector<std::string>& command);

  /// Those that have ended since the last call.
  std::vector<Exit> reap();
  Group running() const;
  /// Returns once they are gone.
  void kill_all();

 private:
  mutable std::mutex mutex_;
  std::map<int, pid_t> processes_;  ///< By rank.
};

/// Whether the process that started this one has ended.
bool parent_has_died();

/// Whether Ctrl-C has been pressed, in a process that `Children` has started and that it spares.
bool was_interrupted();

/// While it lives, the parent's death wakes this process, even a stopped one, and does not kill it.
/// That lets a supervisor say what has happened before it exits.
class OutliveParent {
 public:
  OutliveParent();
  ~OutliveParent();
  OutliveParent(const OutliveParent&) = delete;
  OutliveParent& operator=(const OutliveParent&) = delete;

 private:
  int previous_signal_ = 0;
};

}  // namespace baton::parallel
