#include "parallel/comm/fault_reporter.h"

#include <fmt/format.h>

#include <cstdio>

#include "parallel/comm/job.h"

namespace baton::parallel {
namespace {

/// How long a fault waits for a better explanation before it ends the job.
double seconds_to_settle(const Fault& fault) {
  if (fault.weight != Fault::Weight::kCause) return 2;
  // Rank 0 may be about to throw the same, which is then no one rank's fault.
  return fault.thrower > 0 ? 0.5 : 0;
}

[[noreturn]] void rethrow_from_rank_0(const std::exception_ptr& error) {
  const std::string named = Fault::thrown(0, error).message();
  try {
    std::rethrow_exception(error);
  } catch (const OutOfMemory&) {
    throw OutOfMemory(named);
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(named);
  }
}

}  // namespace

FaultReporter::FaultReporter(int ranks, double stall_seconds, double grace_seconds)
    : stall_seconds_(stall_seconds), grace_seconds_(grace_seconds), ranks_(ranks) {}

void FaultReporter::observe(int rank, const Heartbeat& heartbeat) {
  const std::lock_guard lock(mutex_);
  Watched& watched = ranks_.at(rank);
  watched.heard = clock_.seconds();
  if (!watched.seen || heartbeat.steps != watched.heartbeat.steps) watched.moved = watched.heard;
  watched.seen = true;
  watched.heartbeat = heartbeat;
}

void FaultReporter::report(const Fault& fault) {
  {
    const std::lock_guard lock(mutex_);
    note(fault);
  }
  if (seconds_to_settle(fault) == 0) failure_.request_stop();
}

void FaultReporter::note(const Fault& fault) {
  if (fault_ && fault_->weight >= fault.weight) return;
  const double due = clock_.seconds() + seconds_to_settle(fault);
  verdict_at_ = fault_ ? std::min(verdict_at_, due) : due;
  fault_ = fault;
}

std::optional<std::string> FaultReporter::tick() {
  std::unique_lock lock(mutex_);
  const double now = clock_.seconds();
  if (!fault_) {
    const std::optional<Fault> stall = find_stall(now);
    if (stall) note(*stall);
  }
  if (!fault_ || now < verdict_at_) return std::nullopt;
  if (failure_.stop_requested() && now > verdict_at_ + grace_seconds_) return fault_->message();
  lock.unlock();
  failure_.request_stop();
  return std::nullopt;
}

std::optional<Fault> FaultReporter::find_stall(double now) const {
  Group silent;
  Group stuck;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    const Watched& watched = ranks_[rank];
    if (!watched.seen) continue;
    if (now - watched.heard > stall_seconds_) silent.push_back(rank);
    if (watched.heartbeat.awaited.empty() && now - watched.moved > stall_seconds_) {
      stuck.push_back(rank);
    }
  }
  if (silent.empty() && stuck.empty()) return find_deadlock(now);
  return Fault{.text = fmt::format("{} stalled: no {} for {} s",
                                   name_ranks(silent.empty() ? stuck : silent),
                                   silent.empty() ? "progress" : "sign of life", stall_seconds_)};
}

std::optional<Fault> FaultReporter::find_deadlock(double now) const {
  std::string waits;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    const Watched& watched = ranks_[rank];
    // A rank that has stopped answering is about to be named, which says more.
    const bool answers = watched.seen && now - watched.heard < std::min(stall_seconds_ / 4, 1.0);
    if (!answers || now - watched.moved <= stall_seconds_) return std::nullopt;
    waits += fmt::format("{}rank {} waits for {}", rank == 0 ? "" : "; ", rank,
                         name_ranks(watched.heartbeat.awaited));
  }
  return Fault{.text = fmt::format("all ranks stalled for {} s: {}", stall_seconds_, waits)};
}

void FaultReporter::throw_verdict(const std::exception_ptr& own) {
  while (sleep_a_tick(failure())) {
  }
  const std::lock_guard lock(mutex_);
  if (own) {
    const Fault thrown = Fault::thrown(0, own);
    if (thrown.weight == Fault::Weight::kCause && thrown.text == fault_->text) {
      rethrow_from_rank_0(own);
    }
  }
  throw JobError(fault_->message());
}

void print_failure(const std::string& message) {
  std::fputs(fmt::format("error: {}\n", message).c_str(), stderr);
}

void print_notice(const std::string& message) {
  std::fputs(fmt::format("notice: {}\n", message).c_str(), stderr);
}

}  // namespace baton::parallel
