#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "parallel/metering/usage.h"
#include "parallel/plan/program.h"

namespace baton::parallel {

/// Accounts for all of one device's time, from events on its stream. It never makes the host wait.
///
/// An update costs one event, at its end. While the device is behind the host, that is also where
/// the next one starts. If the device has run dry, a second event measures the gap, which is put
/// down to what the host was doing then. Events between actions cost a GPU more, so there only a
/// sample of the updates has them, and the others are split in the same proportions.
class Meter {
 public:
  /// Actions `first` to `last`, or with kNone a gap between updates.
  struct Stretch {
    double begin = 0;
    double end = 0;
    std::int64_t step = 0;
    int first = kNone;
    int last = kNone;
    Use use = Use::kCompute;
  };

  struct Reading {
    std::int64_t updates = 0;
    TimeSpent gaps;
    double launching = 0;  ///< Compute during which the device was held back by the host.
    /// By action. A graph's time goes to its last action, and a start's to what follows it.
    std::vector<double> action_seconds;
    std::vector<Stretch> stretches;
  };

  /// With `traced_updates`, every update is timed in detail, and that many of the last are kept.
  Meter(std::span<const Action> actions, Device& device, Stream& stream,
        std::size_t traced_updates);

  /// What the host does from now on.
  void turn_to(Use use);

  /// Just before an update is queued. `replayed` says that it runs from graphs.
  void begin(std::int64_t step, bool replayed);
  /// All actions up to this one have been queued.
  void passed(int action);

  /// Up to this moment. It waits for the device.
  Reading read();

 private:
  struct Turn {
    double time = 0;
    Use use = Use::kHost;
  };
  struct Mark {
    std::unique_ptr<Event> event;
    int action = 0;
  };
  struct Update {
    std::int64_t step = 0;
    bool sampled = false;
    bool opens_sample = false;
    bool launched_singly = false;
    double queued_from = 0;  // By the host's clock.
    double queued_until = 0;
    std::unique_ptr<Event> start;  // Only if the device was idle.
    std::vector<Turn> turns;       // Likewise: what the host did since the update before.
    std::vector<Mark> marks;

    bool detailed() const { return sampled || launched_singly; }
  };

  std::unique_ptr<Event> record();
  void open(Update& update);
  void settle(Update& update);
  void settle_gap(const Update& update, std::vector<Stretch>& stretches);
  double advance_to(std::unique_ptr<Event> event);
  void split_by_sample();

  std::span<const Action> actions_;
  Device& device_;
  Stream& stream_;
  bool samples_all_;
  std::size_t kept_updates_;

  std::vector<Turn> turns_;
  Update current_;
  std::deque<Update> queued_;
  std::vector<std::unique_ptr<Event>> spare_events_;

  std::unique_ptr<Event> latest_;  // All time before it has been accounted for.
  double latest_time_ = 0;
  Reading reading_;
  std::vector<double> sample_;  // By action, over the latest sample.
  double unsplit_seconds_ = 0;
  std::deque<std::vector<Stretch>> kept_;
};

}  // namespace baton::parallel
