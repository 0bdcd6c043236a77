#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

// Messages for people. They go to standard error, a line at a time, from any thread.

namespace baton::report {

void say(std::string_view line);
void notice(std::string_view line);
void warn(std::string_view line);
void error(std::string_view line);

enum class Severity : std::uint8_t { kInfo, kNotice, kWarning, kError };

/// From now on, messages below `lowest` are dropped, and so is the progress bar.
void show_only(Severity lowest);
/// Leaves only errors. Every process of a job but the first calls this.
inline void mute() {
  show_only(Severity::kError);
}

/// While it lives, messages go to a function of the caller's instead of standard error. They come
/// without label or line break, on the thread that makes them, and with no lock held.
class Redirect {
 public:
  using Handler = std::function<void(Severity, std::string_view)>;
  /// kThread takes the messages of the thread that makes and destroys the object, and keeps them
  /// out of the log. kProcess takes those of all other threads.
  enum class Scope : std::uint8_t { kThread, kProcess };

  /// An empty handler drops the messages.
  Redirect(Scope scope, Handler handler);
  ~Redirect();
  Redirect(const Redirect&) = delete;
  Redirect& operator=(const Redirect&) = delete;

 private:
  Scope scope_;
  std::shared_ptr<const Handler> previous_;
};

/// Appends every message to this file too, starting with those that have been shown already.
void copy_messages_to(const std::filesystem::path& path);
/// Closes that file, and forgets the messages so far. For a process that trains more than once.
void close_log();

/// Writes a result to standard output, at once. Throws if that fails.
void print(std::string_view text);

/// Such as "4.2 s", "3 min 05 s" or "2 h 10 min".
std::string duration(double seconds);

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void restart() { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// A bar with the time left, kept below the messages. It shows only on a terminal.
class ProgressBar {
 public:
  ProgressBar(std::int64_t first_step, std::int64_t last_step);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// Cheap enough to call at every step.
  void update(std::int64_t step);

 private:
  std::int64_t first_step_;
  std::int64_t last_step_;
  Stopwatch since_start_;
  double next_drawing_ = 0;
};

}  // namespace baton::report
