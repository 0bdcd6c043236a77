#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "parallel/comm/adder.h"
#include "parallel/comm/event_pool.h"
#include "parallel/comm/job.h"
#include "parallel/comm/liveness.h"
#include "parallel/comm/timing.h"
#include "parallel/comm/transport.h"

namespace baton::parallel {

/// Joins the ranks of one process by copies between their devices.
///
/// A transfer is matched when its last member starts it. The work then falls to couriers, a thread
/// for each rank with streams of its own: a receiver's courier copies, and in a collective each
/// member's courier sums one part and passes it on. Couriers never wait for a rank, so a transfer
/// that is not matched yet holds up no other. On a GPU they only queue work behind events that have
/// already been recorded, so no kernel waits for another.
///
/// On a GPU, an emulated link's time passes in a kernel that only waits, beside the copy. Between
/// partitions it runs on the multiprocessors that they have left over, since a real link takes none
/// from a rank.
class Hub {
 public:
  Hub(const std::vector<std::unique_ptr<Device>>& devices, const EmulatedLink& link);
  ~Hub();

  /// For the rank that `liveness` belongs to. It must not outlive the hub.
  std::unique_ptr<Transport> make_transport(Liveness& liveness);

  /// Stops the couriers, and waits until their work is done.
  void halt() noexcept;

 private:
  class Port;
  struct Meeting;
  using MeetingPtr = std::shared_ptr<Meeting>;

  /// One direction of a rank's emulated link.
  struct Lane {
    Clock::time_point free_at;  ///< On the CPU.
    MeetingPtr latest;          ///< On a GPU, whose times the host does not know.
  };

  struct Station {
    explicit Station(Device& owner) : device(owner), events(owner) {}

    Device& device;
    EventPool events;
    std::unique_ptr<Adder> adder;
    std::map<int, std::unique_ptr<Stream>> streams;  ///< By sender, or under the own rank.
    std::unique_ptr<Stream> timer;                   ///< For the delays of an emulated link.
    std::deque<std::pair<MeetingPtr, int>> errands;  ///< With the position of this rank.
    std::condition_variable courier_wake;
    std::condition_variable_any rank_wake;
    std::thread courier;
    Lane out;
    Lane in;
  };

  /// The multiprocessors that belong to no rank.
  struct Leftover {
    explicit Leftover(std::unique_ptr<Device> made) : device(std::move(made)), events(*device) {}

    std::unique_ptr<Device> device;
    EventPool events;
    std::mutex mutex;  ///< CUDA lets one thread at a time use a partition.
  };

  void open(Liveness& liveness, bool sums);
  MeetingPtr arrive(const Transfer& transfer, Stream& after);
  void await(const Meeting& meeting, const Liveness& liveness, Stream& stream);

  std::vector<Lane*> lanes_of(const Transfer& transfer);
  void dispatch(const MeetingPtr& meeting);
  void run_courier(Station& station, const Liveness& liveness);
  bool run_errand(Station& station);
  void with_timer(Station& station, const std::function<void(Stream&, EventPool&)>& work);
  Mark delay(Station& station, const Meeting& meeting, const Event& copied);
  Mark carry(Station& station, const Meeting& meeting, int position);

  EmulatedLink link_;
  bool asynchronous_;
  bool several_cards_ = false;
  std::unique_ptr<Leftover> leftover_;
  std::deque<Station> stations_;
  std::mutex mutex_;
  std::condition_variable courier_left_;
  int couriers_ = 0;
  bool halted_ = false;
  /// Meetings that lack a member, oldest first, by whether they are collective and by their ranks.
  std::map<std::pair<bool, std::vector<int>>, std::deque<MeetingPtr>> unmatched_;
};

}  // namespace baton::parallel
