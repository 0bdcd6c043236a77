#include "src/train/in_process.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "src/train/commands.h"
#include "src/train/observer.h"

namespace baton::train {
namespace {

constexpr std::chrono::milliseconds kProgressPeriod(100);

/// Has calls from any thread made on the one thread that serves them.
class CallQueue {
 public:
  /// The result is ready once the call has been made, or at once if the queue is closed.
  std::future<void> post(std::function<void()> work) {
    std::packaged_task<void()> task(std::move(work));
    std::future<void> done = task.get_future();
    const std::lock_guard lock(mutex_);
    if (!closed_) tasks_.push_back(std::move(task));
    changed_.notify_all();
    return done;
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  /// Makes calls for this long. False once the queue is closed and empty.
  bool serve(std::chrono::milliseconds time) {
    const auto end = std::chrono::steady_clock::now() + time;
    std::unique_lock lock(mutex_);
    while (std::chrono::steady_clock::now() < end &&
           changed_.wait_until(lock, end, [&] { return closed_ || !tasks_.empty(); })) {
      if (tasks_.empty()) return false;
      std::packaged_task<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
    return true;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void()>> tasks_;
  bool closed_ = false;
};

/// The log file belongs to the whole process, so runs take turns.
class Turn {
 public:
  Turn() {
    if (taken().exchange(true)) {
      throw std::runtime_error("this process is already training: wait for that run to end");
    }
    report::close_log();
  }
  ~Turn() {
    report::close_log();
    taken() = false;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  static std::atomic<bool>& taken() {
    static std::atomic<bool> flag = false;
    return flag;
  }
};

}  // namespace

Outcome train_in_process(const settings::Request& request, const Callbacks& callbacks) {
  if (!request.resolve().inference_input_file.empty()) {
    throw std::invalid_argument("--inference_input_file is for translating, and not for training");
  }
  const Turn turn;
  Observer observer;
  std::exception_ptr failure;
  const auto ask = [&](const std::function<bool()>& goes_on) {
    if (failure) return;
    try {
      if (!goes_on()) observer.stop = true;
    } catch (...) {
      failure = std::current_exception();
      observer.stop = true;
    }
  };

  // Shared, since a thread that is no part of the run may be in the middle of a message at its end.
  const auto queue = std::make_shared<CallQueue>();
  if (callbacks.on_record) {
    observer.on_record = [&](std::string_view kind, const store::Record& record) {
      queue->post([&] { ask([&] { return callbacks.on_record(kind, record); }); }).wait();
    };
  }
  std::optional<report::Redirect> from_others;
  std::optional<report::Redirect> from_here;  // A callback may itself use Baton.
  if (callbacks.on_message) {
    from_here.emplace(report::Redirect::Scope::kThread, callbacks.on_message);
    // A message does not wait: a callback may be waiting for the thread that sends it.
    const auto forward = [&, queue](report::Severity severity, std::string_view line) {
      queue->post([&, severity, text = std::string(line)] {
        ask([&] {
          callbacks.on_message(severity, text);
          return true;
        });
      });
    };
    from_others.emplace(report::Redirect::Scope::kProcess, forward);
  }

  // A device changes the settings of its thread, and Python sees Ctrl-C only on its main one.
  std::future<void> run = std::async(std::launch::async, [&] {
    try {
      train_observed(request, observer);
    } catch (...) {
      queue->close();
      throw;
    }
    queue->close();
  });
  for (bool running = true; running;) {
    running = queue->serve(kProgressPeriod);
    if (!callbacks.on_progress) continue;
    ask([&] { return callbacks.on_progress(observer.step, observer.last_step); });
  }
  run.get();
  if (failure) std::rethrow_exception(failure);
  return {!observer.summary.entries().empty(), observer.step, std::move(observer.summary)};
}

}  // namespace baton::train
