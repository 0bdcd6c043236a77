#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

#include "parallel/comm/communicator.h"

namespace baton::train {

/// How often a rank that waits for a file says that it has not stalled.
inline constexpr std::chrono::milliseconds kHeartbeat(20);

/// Waits for long work on another thread, without the job taking this rank for stalled.
template <typename Future>
decltype(auto) await(parallel::Control& control, Future&& future) {
  while (future.wait_for(kHeartbeat) != std::future_status::ready) control.progress();
  return future.get();
}

/// The same for work that has yet to start.
template <typename Work>
auto with_heartbeat(parallel::Control& control, Work work) {
  return await(control, std::async(std::launch::async, std::move(work)));
}

/// Runs tasks in order on a thread of its own. After one throws, the rest are dropped.
class BackgroundWriter {
 public:
  BackgroundWriter();
  /// Finishes the tasks that are queued.
  ~BackgroundWriter();
  BackgroundWriter(const BackgroundWriter&) = delete;
  BackgroundWriter& operator=(const BackgroundWriter&) = delete;

  void submit(std::function<void()> task);
  /// Throws what a task has thrown. It costs one load, so call it often.
  void check() const {
    if (failed_) std::rethrow_exception(failure_);
  }
  /// Waits until at most `tasks` are unfinished, and then calls `check`.
  void wait_for(std::size_t tasks, parallel::Control& control);

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;  // The first one may be running.
  bool closing_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> failed_ = false;
  std::thread thread_;
};

}  // namespace baton::train
