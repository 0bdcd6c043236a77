#include "src/base/console.h"

#include <fcntl.h>
#include <fmt/format.h>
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

struct Label {
  std::string_view text;
  int colour;  // ANSI.
};
/// In the order of Severity.
constexpr Label kLabels[] = {{"", 0}, {"notice: ", 36}, {"warning: ", 33}, {"error: ", 31}};

using SharedHandler = std::shared_ptr<const Redirect::Handler>;
thread_local SharedHandler thread_handler;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

struct Console {
  const bool terminal = isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb";
  const bool coloured = terminal && variable("NO_COLOR").empty();

  std::mutex mutex;
  Severity lowest = Severity::kInfo;
  SharedHandler handler;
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
  for (std::size_t i = 0; i < line.size(); ++i) {
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(line[at]); };
    const bool c1 = byte(i) == 0xC2 && i + 1 < line.size() && (byte(i + 1) & 0xE0) == 0x80;
    if (c1) ++i;  // U+0080 to U+009F are control characters too.
    if (c1 || byte(i) == 0x7F || (byte(i) < ' ' && line[i] != '\n' && line[i] != '\t')) {
      text += fmt::format("\\x{:02x}", byte(i));
    } else {
      text += line[i];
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

void show(Severity severity, std::string_view line) {
  if (const SharedHandler own = thread_handler) return (*own)(severity, line);
  Console& out = console();
  std::unique_lock lock(out.mutex);
  if (severity < out.lowest) return;
  const Label label = kLabels[static_cast<std::size_t>(severity)];
  const std::string text = printable(line) + '\n';
  to_log(out, std::string(label.text) + text);
  if (const SharedHandler handler = out.handler) {
    lock.unlock();
    return (*handler)(severity, line);
  }
  const std::string shown_label = out.coloured && !label.text.empty()
                                      ? fmt::format("\033[1;{}m{}\033[0m", label.colour, label.text)
                                      : std::string(label.text);
  to_stderr(fmt::format("{}{}{}{}", out.bar.empty() ? "" : kEraseLine, shown_label, text, out.bar));
}

SharedHandler exchange_handler(Redirect::Scope scope, SharedHandler handler) {
  const std::lock_guard lock(console().mutex);
  return std::exchange(scope == Redirect::Scope::kThread ? thread_handler : console().handler,
                       std::move(handler));
}

void show_bar(std::string bar) {
  Console& out = console();
  const std::lock_guard lock(out.mutex);
  if (out.handler || out.lowest > Severity::kInfo) bar.clear();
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
  show(Severity::kInfo, line);
}

void notice(std::string_view line) {
  show(Severity::kNotice, line);
}

void warn(std::string_view line) {
  show(Severity::kWarning, line);
}

void error(std::string_view line) {
  show(Severity::kError, line);
}

void show_only(Severity lowest) {
  const std::lock_guard lock(console().mutex);
  console().lowest = lowest;
}

Redirect::Redirect(Scope scope, Handler handler) : scope_(scope) {
  if (!handler) handler = [](Severity /*severity*/, std::string_view /*line*/) {};
  previous_ = exchange_handler(scope, std::make_shared<const Handler>(std::move(handler)));
}

Redirect::~Redirect() {
  exchange_handler(scope_, std::move(previous_));
}

void copy_messages_to(const std::filesystem::path& path) {
  Console& out = console();
  const std::lock_guard lock(out.mutex);
  out.log.emplace(path, O_WRONLY | O_CREAT | O_APPEND);
  to_log(out, std::exchange(out.backlog, {}));
}

void close_log() {
  Console& out = console();
  const std::lock_guard lock(out.mutex);
  out.log.reset();
  out.backlog.clear();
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
