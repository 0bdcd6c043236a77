#include "src/base/console.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>

#include "src/base/file.h"

namespace baton::report {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";
constexpr std::size_t kMaxBacklogBytes = 1 << 16;
constexpr double kSecondsBetweenDrawings = 0.1;

enum Colour : std::uint8_t { kRed = 31, kYellow = 33, kCyan = 36 };

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

struct Console {
  const bool terminal = isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb";
  const bool coloured = terminal && variable("NO_COLOR").empty();

  std::mutex mutex;
  bool muted = false;
  std::string bar;      // What the last line of the terminal shows.
  std::string backlog;  // Messages from before there was a log.
  std::optional<store::File> log;
};

Console& console() {
  static Console instance;
  return instance;
}

void to_stderr(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

/// Messages quote users' files, whose control characters must not drive the terminal.
std::string printable(std::string_view line) {
  std::string text;
  for (const char c : line) {
    if (static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t') {
      text += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      text += c;
    }
  }
  return text;
}

void to_log(Console& out, const std::string& text) {
  if (!out.log) {
    if (out.backlog.size() < kMaxBacklogBytes) out.backlog += text;
    return;
  }
  try {
    out.log->write(text);
  } catch (const std::system_error& failure) {
    out.log.reset();
    to_stderr(fmt::format("warning: the log ends here: {}\n", failure.what()));
  }
}

void show(std::string_view label, Colour colour, std::string_view line) {
  Console& out = console();
  const std::lock_guard lock(out.mutex);
  if (out.muted && colour != kRed) return;
  const std::string text = printable(line) + '\n';
  const std::string shown_label =
      out.coloured && !label.empty()
          ? fmt::format("\033[1;{}m{}\033[0m", static_cast<int>(colour), label)
          : std::string(label);
  to_stderr(fmt::format("{}{}{}{}", out.bar.empty() ? "" : kEraseLine, shown_label, text, out.bar));
  to_log(out, std::string(label) + text);
}

void show_bar(std::string bar) {
  Console& out = console();
  const std::lock_guard lock(out.mutex);
  if (bar == out.bar) return;
  out.bar = std::move(bar);
  to_stderr(std::string(kEraseLine) + out.bar);
}

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void say(std::string_view line) {
  show("", kCyan, line);
}

void notice(std::string_view line) {
  show("notice: ", kCyan, line);
}

void warn(std::string_view line) {
  show("warning: ", kYellow, line);
}

void error(std::string_view line) {
  show("error: ", kRed, line);
}

void mute() {
  const std::lock_guard lock(console().mutex);
  console().muted = true;
}

void copy_messages_to(const std::filesystem::path& path) {
  Console& out = console();
  const std::lock_guard lock(out.mutex);
  out.log.emplace(path, O_WRONLY | O_CREAT | O_APPEND);
  to_log(out, std::exchange(out.backlog, {}));
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

std::string duration(double seconds) {
  const auto whole = static_cast<std::int64_t>(seconds);
  if (whole < 60) return fmt::format("{:.1f} s", seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

ProgressBar::ProgressBar(std::int64_t first_step, std::int64_t last_step)
    : first_step_(first_step), last_step_(last_step) {}

ProgressBar::~ProgressBar() {
  show_bar("");
}

void ProgressBar::update(std::int64_t step) {
  if (!console().terminal || step <= first_step_) return;
  const double elapsed = since_start_.seconds();
  if (elapsed < next_drawing_) return;
  next_drawing_ = elapsed + kSecondsBetweenDrawings;

  constexpr std::int64_t kWidth = 30;
  const std::int64_t filled = kWidth * step / last_step_;
  const double left = elapsed / (step - first_step_) * (last_step_ - step);
  std::string bar =
      fmt::format("[{}{}] step {} of {}, {} left", std::string(filled, '#'),
                  std::string(kWidth - filled, '.'), step, last_step_, duration(left));
  // A bar that wraps could not be erased.
  bar.resize(std::min(bar.size(), terminal_columns() - 1));
  show_bar(std::move(bar));
}

}  // namespace baton::report
