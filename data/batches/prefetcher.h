#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "data/batches/batcher.h"

namespace baton::data {

/// Makes batches on a background thread, ahead of the one thread that takes them.
///
/// It runs ahead of training, so a checkpoint stores `Batch::next` of the last batch that was used.
class Prefetcher {
 public:
  static constexpr std::size_t kDefaultDepth = 8;

  /// Calls `produce` over and over, and holds at most `depth` batches that were not yet taken.
  explicit Prefetcher(std::function<Batch()> produce, std::size_t depth = kDefaultDepth);
  explicit Prefetcher(Batcher batcher, std::size_t depth = kDefaultDepth);
  /// Waits for a call of `produce` that is under way, and drops the batches that are left.
  ~Prefetcher();
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;

  /// The next batch. If `produce` threw, this throws the same after the batches that came before.
  Batch next();

  /// The total time that `next` has waited for a batch that was not ready.
  double seconds_waited() const { return seconds_waited_; }

 private:
  void run();
  bool wait_for_room();

  std::function<Batch()> produce_;
  std::size_t depth_;
  double seconds_waited_ = 0;

  std::mutex mutex_;
  std::condition_variable has_room_;
  std::condition_variable has_result_;
  std::deque<Batch> queue_;
  std::exception_ptr error_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace baton::data
