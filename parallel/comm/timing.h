#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace baton::parallel {

using Clock = std::chrono::steady_clock;

/// How often supervisors and watchdogs look at their ranks.
inline constexpr std::chrono::milliseconds kTick{50};

/// Sleeps until `end`. False if it was stopped first.
inline bool sleep_until(Clock::time_point end, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, end, [] { return false; });
  return !stop.stop_requested();
}

inline bool sleep_a_tick(const std::stop_token& stop) {
  return sleep_until(Clock::now() + kTick, stop);
}

/// A clock for time-outs, to be read about every tick. It leaves out long gaps between readings, so
/// that a job which was suspended as a whole (Ctrl-Z, a scheduler) is not taken for stalled.
class AwakeClock {
 public:
  double seconds() {
    const Clock::time_point now = Clock::now();
    seconds_ += std::min(std::chrono::duration<double>(now - read_).count(), kLongestGap);
    read_ = now;
    return seconds_;
  }

 private:
  static constexpr double kLongestGap = 0.25;

  Clock::time_point read_ = Clock::now();
  double seconds_ = 0;
};

}  // namespace baton::parallel
