#include "data/batches/prefetcher.h"

#include <chrono>
#include <stdexcept>
#include <utility>

namespace baton::data {

Prefetcher::Prefetcher(std::function<Batch()> produce, std::size_t depth)
    : produce_(std::move(produce)), depth_(depth) {
  if (depth == 0) throw std::invalid_argument("a prefetcher needs room for at least one batch");
  thread_ = std::thread(&Prefetcher::run, this);
}

Prefetcher::Prefetcher(Batcher batcher, std::size_t depth)
    : Prefetcher([owned = std::move(batcher)]() mutable { return owned.next(); }, depth) {}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_room_.notify_one();
  thread_.join();
}

Batch Prefetcher::next() {
  std::unique_lock lock(mutex_);
  const auto has_result = [this] { return !queue_.empty() || error_ != nullptr; };
  if (!has_result()) {
    const auto start = std::chrono::steady_clock::now();
    has_result_.wait(lock, has_result);
    seconds_waited_ +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  if (queue_.empty()) std::rethrow_exception(error_);
  Batch batch = std::move(queue_.front());
  queue_.pop_front();
  lock.unlock();
  has_room_.notify_one();
  return batch;
}

void Prefetcher::run() {
  try {
    while (wait_for_room()) {
      Batch batch = produce_();
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(batch));
      has_result_.notify_one();
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    error_ = std::current_exception();
    has_result_.notify_one();
  }
}

// Returns false when the thread should stop instead.
bool Prefetcher::wait_for_room() {
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [this] { return stopping_ || queue_.size() < depth_; });
  return !stopping_;
}

}  // namespace baton::data
