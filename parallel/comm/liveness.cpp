#include "parallel/comm/liveness.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace baton::parallel {

Fault Fault::thrown(int rank, const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const LinkError& broken) {
    return {Weight::kSymptom, rank, broken.what()};
  } catch (const std::bad_alloc&) {
    return {Weight::kCause, rank, "out of host memory"};
  } catch (const std::exception& other) {
    return {Weight::kCause, rank, other.what()};
  } catch (...) {
    return {Weight::kCause, rank, "unknown error"};
  }
}

std::string Fault::message() const {
  return thrower < 0 ? text : name_ranks({thrower}) + ": " + text;
}

Liveness::Liveness(int rank, int count, std::stop_token failure,
                   std::function<void(const Fault&)> report)
    : rank_(rank), count_(count), failure_(std::move(failure)), report_(std::move(report)) {}

void Liveness::check() const {
  if (failure_.stop_requested()) throw LinkError("the job has failed");
}

void Liveness::report_broken_link(const std::string& text) const {
  report_({Fault::Weight::kSymptom, rank_, text});
}

void Liveness::set_device_waiting(const Group& ranks) {
  const std::lock_guard lock(mutex_);
  if (device_awaits_ != ranks) progress();
  device_awaits_ = ranks;
}

Heartbeat Liveness::heartbeat() const {
  const std::lock_guard lock(mutex_);
  Heartbeat heartbeat{steps_, host_awaits_.empty() ? device_awaits_ : host_awaits_};
  std::erase(heartbeat.awaited, rank_);
  return heartbeat;
}

Liveness::Waiting::Waiting(Liveness& liveness, Group ranks)
    : liveness_(liveness), ranks_(std::move(ranks)) {
  swap();
}

Liveness::Waiting::Waiting(Liveness& liveness) : Waiting(liveness, all_ranks(liveness.count())) {}

Liveness::Waiting::~Waiting() {
  swap();
}

void Liveness::Waiting::swap() {
  const std::lock_guard lock(liveness_.mutex_);
  ranks_.swap(liveness_.host_awaits_);
  liveness_.progress();
}

Group all_ranks(int count) {
  Group ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

int position_in(const std::vector<int>& ranks, int rank) {
  return static_cast<int>(std::find(ranks.begin(), ranks.end(), rank) - ranks.begin());
}

bool contains(const Group& group, int rank) {
  return position_in(group, rank) < std::ssize(group);
}

std::string name_ranks(const Group& ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (i > 0) text += i + 1 == ranks.size() ? " and " : ", ";
    text += std::to_string(ranks[i]);
  }
  return text;
}

}  // namespace baton::parallel
