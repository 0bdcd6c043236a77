#include "parallel/comm/launch/supervisor.h"

#include "parallel/comm/launch/children.h"

namespace baton::parallel {

std::string Supervisor::fetch(const std::string& key) {
  const Liveness::Waiting waiting(liveness());
  std::unique_lock lock(entries_mutex_);
  if (!entry_added_.wait(lock, liveness().failure(), [&] { return entries_.contains(key); })) {
    liveness().check();
  }
  return entries_.at(key);
}

void Supervisor::remember(const std::string& key, const std::string& value) {
  const std::lock_guard lock(entries_mutex_);
  entries_[key] = value;
  entry_added_.notify_all();
}

std::optional<Fault> Supervisor::check_launcher(const Launch& launch) {
  if (!launch.watches_parent || !parent_has_died()) return std::nullopt;
  return Fault{.text = "the launcher of " + name_ranks({launch.place.rank}) + " died"};
}

}  // namespace baton::parallel
