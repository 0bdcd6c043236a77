#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

namespace baton::cpu {

/// Keeps OpenMP's threads from spinning while other programs want their cores.
///
/// A waiting thread spins for milliseconds. That is fastest on a free core, but if the thread that
/// it waits for needs the core, every operation takes a time slice. GCC's runtime fixes the spin
/// count before `main`, and cuts it short only while it has more threads than processors. So when
/// the system takes cores away, this parks enough idle OpenMP threads to make that so. The threads
/// that work stay the same, and so do the results.
class CrowdingWatch {
 public:
  /// It does nothing for one thread, or if OMP_WAIT_POLICY or GOMP_SPINCOUNT is set.
  explicit CrowdingWatch(int threads);

  /// Cheap enough to call before each operation.
  void look();

 private:
  using Clock = std::chrono::steady_clock;

  int threads_;
  bool watching_;
  Clock::time_point last_look_;
  Clock::time_point last_crowded_;
  std::int64_t preemptions_;
  std::jthread parked_;
};

}  // namespace baton::cpu
