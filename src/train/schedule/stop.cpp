#include "src/train/schedule/stop.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <string>
#include <system_error>

namespace baton::train {
namespace {

constexpr double kSecondsBetweenVotes = 0.5;
constexpr std::int64_t kMaxInterval = 1 << 20;

/// When the first signal came, in milliseconds. Zero if none has.
std::atomic<std::int64_t> requested_at = 0;

void on_signal(int signal) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const std::int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000 + 1;
  std::int64_t first = 0;
  if (requested_at.compare_exchange_strong(first, now)) return;
  // One Ctrl-C often arrives twice: from the terminal, and passed on by a launcher.
  if (signal == SIGINT && now - first >= 1000) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
}

bool is_ignored(int signal) {
  struct sigaction current {};
  return sigaction(signal, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
}

void stop_on(int signal) {
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  if (sigaction(signal, &action, nullptr) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot catch signals");
  }
}

}  // namespace

void catch_stop_signals() {
  for (const int signal : {SIGINT, SIGTERM}) stop_on(signal);
  // Ctrl-C also ends a `tee` that reads the messages, and the next one must not cut saving short.
  for (const int signal : {SIGHUP, SIGPIPE}) {
    if (!is_ignored(signal)) stop_on(signal);
  }
}

StopVote::StopVote(parallel::Rank& rank, std::int64_t first_step)
    : rank_(rank), last_vote_(first_step) {}

bool StopVote::should_stop(std::int64_t step, bool at_boundary) {
  const bool requested = requested_at != 0;
  if (rank_.count == 1) return requested;
  const std::int64_t steps = step - last_vote_;
  if (!at_boundary && steps < interval_) return false;

  // A ballot is this rank's wish: the steps until the next vote, or none to stop. The host runs
  // ahead of a GPU for a few steps, so the interval grows gradually.
  const double affordable = kSecondsBetweenVotes * steps / since_vote_.seconds();
  const auto wish = static_cast<std::int64_t>(
      std::clamp<double>(affordable, 1, std::min(2 * interval_, kMaxInterval)));
  interval_ = kMaxInterval;
  for (const std::string& ballot : rank_.control.all_gather(std::to_string(requested ? 0 : wish))) {
    interval_ = std::min<std::int64_t>(interval_, std::stoll(ballot));
  }
  last_vote_ = step;
  since_vote_.restart();
  return interval_ == 0;
}

}  // namespace baton::train
