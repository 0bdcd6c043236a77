#include "layers/backend/cpu/crowding.h"

#include <omp.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <mutex>

namespace baton::cpu {
namespace {

constexpr std::chrono::milliseconds kBetweenLooks{100};
/// A shared core changes hands every few milliseconds, and a free one a few times a second.
constexpr std::chrono::milliseconds kCrowdedTimeSlice{15};
/// Spinning resumes after this long without crowding.
constexpr std::chrono::seconds kCalmTime{3};

std::int64_t count_preemptions() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nivcsw;
}

/// The runtime keeps a team's threads, asleep, until the thread that started it ends.
void park_team(const std::stop_token& stop, int size) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::atomic<int> members = 0;  // A region that did nothing would be optimised away.
#pragma omp parallel num_threads(size)
  ++members;
  std::condition_variable_any().wait(lock, stop, [] { return false; });
}

}  // namespace

CrowdingWatch::CrowdingWatch(int threads)
    : threads_(threads),
      watching_(threads > 1 && std::getenv("OMP_WAIT_POLICY") == nullptr &&
                std::getenv("GOMP_SPINCOUNT") == nullptr),
      last_look_(Clock::now()),
      preemptions_(count_preemptions()) {}

void CrowdingWatch::look() {
  if (!watching_) return;
  const Clock::time_point now = Clock::now();
  if (now - last_look_ < kBetweenLooks) return;
  const std::int64_t preemptions = count_preemptions();
  if ((preemptions - preemptions_) * kCrowdedTimeSlice > now - last_look_) {
    last_crowded_ = now;
    // Neither team's first thread counts, but the program's does.
    const int size = std::max(2, omp_get_num_procs() - threads_ + 2);
    if (!parked_.joinable()) parked_ = std::jthread(park_team, size);
  } else if (now - last_crowded_ > kCalmTime) {
    parked_ = {};
  }
  last_look_ = now;
  preemptions_ = preemptions;
}

}  // namespace baton::cpu
