#pragma once

#include <algorithm>
#include <cstddef>
#include <future>
#include <vector>

namespace baton::data {

/// Cuts `count` items into at most `threads` runs, and calls `work(thread, begin, end)` for each at
/// the same time. A run has at least `worth_a_thread` items. It throws what the earliest run threw.
template <typename Work>
void in_shares(std::size_t count, int threads, const Work& work, std::size_t worth_a_thread = 512) {
  const std::size_t shares = std::clamp<std::size_t>(count / worth_a_thread, 1, threads);
  const auto run = [&](std::size_t share) {
    work(share, count * share / shares, count * (share + 1) / shares);
  };
  std::vector<std::future<void>> others;
  for (std::size_t share = 1; share < shares; ++share) {
    others.push_back(std::async(std::launch::async, run, share));
  }
  run(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace baton::data
