#include "parallel/metering/meter.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace baton::parallel {
namespace {

/// The first few updates of each round are a sample, and so is all of the first round, in which
/// times have yet to settle.
constexpr std::int64_t kRound = 64;
constexpr std::int64_t kSample = 4;

/// A device that needs at most this many times as long for an update as its host took to queue it
/// has been waiting for the launches.
constexpr double kKeepingPace = 1.25;

/// Seconds since 1970, so that ranks can be set side by side, but from a clock that never jumps.
double now() {
  using namespace std::chrono;
  static const auto offset =
      system_clock::now().time_since_epoch() - steady_clock::now().time_since_epoch();
  return duration<double>(steady_clock::now().time_since_epoch() + offset).count();
}

}  // namespace

Meter::Meter(std::span<const Action> actions, Device& device, Stream& stream,
             std::size_t traced_updates)
    : actions_(actions),
      device_(device),
      stream_(stream),
      samples_all_(traced_updates > 0 || !device.info().asynchronous),
      kept_updates_(traced_updates > 0 ? traced_updates : 2 * kSample),
      reading_{.action_seconds = std::vector<double>(actions.size())},
      sample_(actions.size()) {}

void Meter::turn_to(Use use) {
  turns_.push_back({now(), use});
}

void Meter::begin(std::int64_t step, bool replayed) {
  const std::int64_t count = reading_.updates++;
  current_ = {.step = step,
              .sampled = samples_all_ || count < kRound || count % kRound < kSample,
              .opens_sample = count % kRound == 0,
              .launched_singly = !replayed && device_.info().asynchronous};
  open(current_);
}

void Meter::passed(int action) {
  const bool last = action + 1 == std::ssize(actions_);
  if (last || (current_.detailed() && actions_[action].kind != Action::Kind::kStart)) {
    current_.marks.push_back({record(), action});
  }
  if (!last) return;
  current_.queued_until = now();
  queued_.push_back(std::move(current_));
}

Meter::Reading Meter::read() {
  stream_.synchronize();
  Update end{.step = current_.step + 1, .sampled = true};
  open(end);
  end.start->synchronize();
  settle(end);
  split_by_sample();
  Reading reading = reading_;
  for (const std::vector<Stretch>& update : kept_) {
    reading.stretches.insert(reading.stretches.end(), update.begin(), update.end());
  }
  return reading;
}

std::unique_ptr<Event> Meter::record() {
  if (spare_events_.empty()) spare_events_.push_back(device_.make_event(true));
  std::unique_ptr<Event> event = std::move(spare_events_.back());
  spare_events_.pop_back();
  stream_.record(*event);
  return event;
}

void Meter::open(Update& update) {
  for (; !queued_.empty() && queued_.front().marks.back().event->reached(); queued_.pop_front()) {
    settle(queued_.front());
  }
  update.queued_from = now();
  if (queued_.empty()) {
    update.start = record();
    update.turns = turns_;
  }
  turns_.clear();
}

void Meter::settle(Update& update) {
  if (update.opens_sample) {
    split_by_sample();
    std::ranges::fill(sample_, 0);
  }
  std::vector<Stretch> stretches;
  const bool from_idle = update.start != nullptr;
  if (from_idle) {
    settle_gap(update, stretches);
    advance_to(std::move(update.start));
    // An idle device passes an event at once, which ties its clock to the host's.
    latest_time_ = update.queued_from;
  }

  const double began = latest_time_;
  double computing = 0;
  int first = 0;
  for (Mark& mark : update.marks) {
    const double seconds = advance_to(std::move(mark.event));
    const bool computes = actions_[mark.action].computes();
    (update.detailed() ? reading_.action_seconds[mark.action] : unsplit_seconds_) += seconds;
    if (computes) computing += seconds;
    if (update.sampled) {
      sample_[mark.action] += seconds;
      stretches.push_back({latest_time_ - seconds, latest_time_, update.step, first, mark.action,
                           computes ? Use::kCompute : Use::kCommunication});
    }
    first = mark.action + 1;
  }
  if (update.launched_singly && from_idle &&
      latest_time_ - began <= kKeepingPace * (update.queued_until - update.queued_from)) {
    reading_.launching += computing;
  }

  if (!update.sampled) return;
  kept_.push_back(std::move(stretches));
  // What follows the last update comes on top.
  if (kept_.size() > kept_updates_ && !update.marks.empty()) kept_.pop_front();
}

/// The gap ended as the host began to queue the update, so it is the tail of the host's turns.
void Meter::settle_gap(const Update& update, std::vector<Stretch>& stretches) {
  const double end = update.queued_from;
  double time = update.turns.empty() ? end : update.turns.front().time;
  if (latest_) time = end - update.start->seconds_since(*latest_);
  Use use = Use::kHost;
  const auto fill_until = [&](double until) {
    if (until <= time) return;
    reading_.gaps[use] += until - time;
    stretches.push_back({.begin = time, .end = until, .step = update.step, .use = use});
    time = until;
  };
  for (const Turn& turn : update.turns) {
    fill_until(turn.time);
    use = turn.use;
  }
  fill_until(end);
}

/// Returns the seconds since the event before.
double Meter::advance_to(std::unique_ptr<Event> event) {
  const double seconds = latest_ ? event->seconds_since(*latest_) : 0;
  if (latest_) spare_events_.push_back(std::move(latest_));
  latest_ = std::move(event);
  latest_time_ += seconds;
  return seconds;
}

void Meter::split_by_sample() {
  const double total = std::accumulate(sample_.begin(), sample_.end(), 0.0);
  if (total <= 0) return;
  const double factor = std::exchange(unsplit_seconds_, 0) / total;
  for (std::size_t i = 0; i < sample_.size(); ++i)
    reading_.action_seconds[i] += factor * sample_[i];
}

}  // namespace baton::parallel
