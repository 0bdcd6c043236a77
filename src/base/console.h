#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

// Messages for people. They go to standard error, a line at a time, from any thread.

namespace baton::report {

void say(std::string_view line);
void notice(std::string_view line);
void warn(std::string_view line);
void error(std::string_view line);

/// From now on only errors are shown. Every process of a job but the first calls this.
void mute();

/// Appends every message to this file too, starting with those that have been shown already.
void copy_messages_to(const std::filesystem::path& path);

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
