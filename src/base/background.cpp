#include "src/base/background.h"

#include <utility>

namespace baton::train {

BackgroundWriter::BackgroundWriter() : thread_([this] { run(); }) {}

BackgroundWriter::~BackgroundWriter() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void BackgroundWriter::submit(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  changed_.notify_all();
}

void BackgroundWriter::wait_for(std::size_t tasks, parallel::Control& control) {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, kHeartbeat, [&] { return tasks_.size() <= tasks; })) {
    control.progress();
  }
  check();
}

void BackgroundWriter::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    std::function<void()> task = std::move(tasks_.front());
    lock.unlock();
    try {
      if (!failed_) task();
    } catch (...) {
      failure_ = std::current_exception();
      failed_ = true;
    }
    task = nullptr;  // It may hold a copy of the whole model, which takes a while to free.
    lock.lock();
    tasks_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace baton::train
