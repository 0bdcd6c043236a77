#include "layers/backend/cpu/crowding.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cstdlib>
#include <filesystem>
#include <thread>
#include <vector>

namespace baton::cpu {
namespace {

std::ptrdiff_t count_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// Gives up after five seconds.
template <typename Condition>
bool eventually(const Condition& condition) {
  for (int tries = 0; tries < 500; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

TEST(CpuCrowding, ParksThreadsWhenCoresAreTakenAwayAndLeavesNoneBehind) {
  if (std::getenv("OMP_WAIT_POLICY") != nullptr || std::getenv("GOMP_SPINCOUNT") != nullptr) {
    GTEST_SKIP() << "the environment says how threads wait";
  }
  const std::ptrdiff_t before = count_threads();
  {
    std::vector<std::jthread> rivals(2 * std::thread::hardware_concurrency());
    for (std::jthread& rival : rivals) {
      rival = std::jthread([](const std::stop_token& stop) {
        while (!stop.stop_requested()) std::this_thread::yield();
      });
    }
    CrowdingWatch watch(2);
    const bool parked = eventually([&] {
      watch.look();
      return count_threads() >= before + std::ssize(rivals) + 2;
    });
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    if (usage.ru_nivcsw == 0) GTEST_SKIP() << "this system does not count preemptions";
    EXPECT_TRUE(parked);
  }
  EXPECT_TRUE(eventually([&] { return count_threads() <= before; }));
}

}  // namespace
}  // namespace baton::cpu
