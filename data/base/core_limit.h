#pragma once

#include <sched.h>

#include <algorithm>

namespace baton::data {

/// While it lives, this thread and all that it starts share at most `cores` cores. 0 is no limit.
class CoreLimit {
 public:
  explicit CoreLimit(int cores) {
    if (cores == 0 || sched_getaffinity(0, sizeof before_, &before_) != 0) return;
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    // Counting from the core that it is on keeps jobs that run side by side apart.
    const int first = std::max(sched_getcpu(), 0);
    for (int i = 0; i < CPU_SETSIZE && CPU_COUNT(&chosen) < cores; ++i) {
      const int core = (first + i) % CPU_SETSIZE;
      if (CPU_ISSET(core, &before_)) CPU_SET(core, &chosen);
    }
    limited_ = sched_setaffinity(0, sizeof chosen, &chosen) == 0;
  }
  ~CoreLimit() {
    if (limited_) sched_setaffinity(0, sizeof before_, &before_);
  }
  CoreLimit(const CoreLimit&) = delete;
  CoreLimit& operator=(const CoreLimit&) = delete;

 private:
  cpu_set_t before_{};
  bool limited_ = false;
};

}  // namespace baton::data
