#include "parallel/comm/local/hub.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace baton::parallel {
namespace {

/// The time on the link, with collectives as a ring would run them.
double seconds_on(const EmulatedLink& link, const Transfer& transfer) {
  auto bytes = static_cast<double>(transfer.bytes());
  if (transfer.collective()) {
    const int rounds = transfer.kind == Transfer::Kind::kAllReduce ? 2 : 1;
    bytes *= rounds * (transfer.members() - 1.0) / transfer.members();
  }
  return link.latency_seconds + (link.bytes_per_second > 0 ? bytes / link.bytes_per_second : 0);
}

void require_match(const Transfer& one, const Transfer& other) {
  const auto alike = [](const Tensor& a, const Tensor& b) {
    return a.type == b.type && a.size() == b.size();
  };
  if ((!one.collective() || one.kind == other.kind) &&
      std::equal(one.tensors.begin(), one.tensors.end(), other.tensors.begin(), other.tensors.end(),
                 alike)) {
    return;
  }
  throw std::invalid_argument(fmt::format(
      "ranks {} and {} started transfers that differ in kind, types or sizes ({} and {} bytes)",
      one.ranks[one.position], other.ranks[other.position], one.bytes(), other.bytes()));
}

void copy(Stream& stream, const Tensor& from, const Tensor& to) {
  if (from.size() > 0) stream.copy_bytes(from.data, to.data, from.bytes());
}

}  // namespace

/// All sides of one transfer.
struct Hub::Meeting {
  std::vector<std::optional<Transfer>> sides;  ///< By position.
  std::vector<Mark> started;                   ///< Where each side's tensors are ready.
  std::vector<MeetingPtr> earlier;             ///< Ahead of it on an emulated link.
  std::vector<Mark> finished;                  ///< One for each errand.
  int errands_left = -1;                       ///< Negative until it is matched.
  double delay_seconds = 0;                    ///< On a GPU's emulated link.
  Clock::time_point not_before;                ///< On the CPU's.

  bool carried() const { return errands_left == 0; }
};

class Hub::Port final : public Transport {
 public:
  Port(Hub& hub, Liveness& liveness) : hub_(hub), liveness_(liveness) {}

  std::string name() const override { return "local"; }
  void open_group(const Group& group) override {
    if (contains(group, liveness_.rank())) hub_.open(liveness_, true);
  }
  void open_pairs() override { hub_.open(liveness_, false); }
  Completion start(const Transfer& transfer, Stream& after) override {
    return [this, meeting = hub_.arrive(transfer, after)](Stream& stream) {
      hub_.await(*meeting, liveness_, stream);
    };
  }
  void halt() noexcept override { hub_.halt(); }

 private:
  Hub& hub_;
  Liveness& liveness_;
};

Hub::Hub(const std::vector<std::unique_ptr<Device>>& devices, const EmulatedLink& link)
    : link_(link), asynchronous_(devices[0]->info().asynchronous) {
  for (const auto& device : devices) {
    stations_.emplace_back(*device);
    several_cards_ |= device->info().ordinal != devices[0]->info().ordinal;
  }
  if (several_cards_ || (link.latency_seconds <= 0 && link.bytes_per_second <= 0)) return;
  if (std::unique_ptr<Device> leftover = devices[0]->make_leftover()) {
    leftover_ = std::make_unique<Leftover>(std::move(leftover));
  }
}

Hub::~Hub() {
  halt();
  // Meetings hold the events of several stations, so all of them go before any station does.
  unmatched_.clear();
  for (Station& station : stations_) {
    if (station.courier.joinable()) station.courier.join();
    station.errands.clear();
    station.out = station.in = {};
  }
}

std::unique_ptr<Transport> Hub::make_transport(Liveness& liveness) {
  return std::make_unique<Port>(*this, liveness);
}

void Hub::halt() noexcept {
  std::unique_lock lock(mutex_);
  halted_ = true;
  for (Station& station : stations_) {
    station.courier_wake.notify_one();
    station.rank_wake.notify_one();
  }
  courier_left_.wait(lock, [&] { return couriers_ == 0; });
}

void Hub::open(Liveness& liveness, bool sums) {
  Station& station = stations_[liveness.rank()];
  if (sums && !station.adder)
    station.adder = std::make_unique<Adder>(station.device, several_cards_);
  const std::lock_guard lock(mutex_);
  if (station.courier.joinable()) return;
  station.courier = std::thread([this, &station, &liveness] { run_courier(station, liveness); });
  ++couriers_;
}

std::vector<Hub::Lane*> Hub::lanes_of(const Transfer& transfer) {
  Station& station = stations_[transfer.ranks[transfer.position]];
  if (transfer.collective()) return {&station.out, &station.in};
  return {transfer.kind == Transfer::Kind::kSend ? &station.out : &station.in};
}

Hub::MeetingPtr Hub::arrive(const Transfer& transfer, Stream& after) {
  Mark ready;
  if (asynchronous_) ready = stations_[transfer.ranks[transfer.position]].events.mark(after);

  const std::lock_guard lock(mutex_);
  std::deque<MeetingPtr>& queue = unmatched_[{transfer.collective(), transfer.ranks}];
  auto place = std::find_if(queue.begin(), queue.end(), [&](const MeetingPtr& open) {
    return !open->sides[transfer.position];
  });
  if (place == queue.end()) {
    place = queue.insert(place, std::make_shared<Meeting>());
    (*place)->sides.resize(transfer.members());
  }
  MeetingPtr meeting = *place;
  int present = 1;
  for (const std::optional<Transfer>& side : meeting->sides) {
    if (!side) continue;
    require_match(*side, transfer);
    ++present;
  }
  meeting->sides[transfer.position] = transfer;
  if (ready) meeting->started.push_back(std::move(ready));
  // Hosts run ahead of their GPUs, so the order in which they match says nothing. An emulated link
  // takes transfers in the order in which its rank started them.
  if (asynchronous_ && seconds_on(link_, transfer) > 0) {
    for (Lane* lane : lanes_of(transfer)) {
      if (lane->latest) meeting->earlier.push_back(lane->latest);
      lane->latest = meeting;
    }
  }
  if (present == transfer.members()) {
    queue.erase(place);
    dispatch(meeting);
  }
  return meeting;
}

void Hub::dispatch(const MeetingPtr& meeting) {
  const Transfer& first = *meeting->sides[0];
  const double seconds = seconds_on(link_, first);
  if (asynchronous_) {
    meeting->delay_seconds = seconds;
  } else if (seconds > 0) {
    Clock::time_point begin = Clock::now();
    for (const auto& side : meeting->sides) {
      for (const Lane* lane : lanes_of(*side)) begin = std::max(begin, lane->free_at);
    }
    meeting->not_before =
        begin + std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(seconds));
    for (const auto& side : meeting->sides) {
      for (Lane* lane : lanes_of(*side)) lane->free_at = meeting->not_before;
    }
  }

  meeting->errands_left = 0;
  for (int position = 0; position < first.members(); ++position) {
    const bool has_work =
        first.collective() ? position == 0 || first.part(position).size() > 0 : position == 1;
    if (!has_work) continue;
    Station& station = stations_[first.ranks[position]];
    station.errands.emplace_back(meeting, position);
    station.courier_wake.notify_one();
    ++meeting->errands_left;
  }
}

void Hub::await(const Meeting& meeting, const Liveness& liveness, Stream& stream) {
  {
    std::unique_lock lock(mutex_);
    stations_[liveness.rank()].rank_wake.wait(lock, liveness.failure(),
                                              [&] { return halted_ || meeting.carried(); });
    if (!meeting.carried()) throw LinkError("a transfer was broken off");
  }
  for (const Mark& mark : meeting.finished) stream.wait(*mark);
  if (Clock::now() < meeting.not_before && !sleep_until(meeting.not_before, liveness.failure())) {
    liveness.check();
  }
}

void Hub::run_courier(Station& station, const Liveness& liveness) {
  try {
    station.device.bind();
    while (run_errand(station)) {
    }
    for (const auto& entry : station.streams) entry.second->synchronize();
    if (station.timer) with_timer(station, [](Stream& timer, EventPool&) { timer.synchronize(); });
  } catch (const std::exception& error) {
    liveness.report_broken_link(error.what());
  }
  station.streams.clear();
  station.timer.reset();
  const std::lock_guard lock(mutex_);
  --couriers_;
  courier_left_.notify_all();
}

bool Hub::run_errand(Station& station) {
  std::unique_lock lock(mutex_);
  auto next = station.errands.end();
  station.courier_wake.wait(lock, [&] {
    next = std::find_if(station.errands.begin(), station.errands.end(), [](const auto& errand) {
      const std::vector<MeetingPtr>& earlier = errand.first->earlier;
      return std::all_of(earlier.begin(), earlier.end(), std::mem_fn(&Meeting::carried));
    });
    return halted_ || next != station.errands.end();
  });
  if (halted_) return false;
  const auto [meeting, position] = std::move(*next);
  station.errands.erase(next);

  lock.unlock();
  const bool keeps_time = !meeting->sides[position]->collective() || position == 0;
  Mark finished = carry(station, *meeting, position);
  if (keeps_time && meeting->delay_seconds > 0) finished = delay(station, *meeting, *finished);
  lock.lock();

  if (finished) meeting->finished.push_back(std::move(finished));
  if (--meeting->errands_left > 0) return true;
  meeting->started.clear();
  meeting->earlier.clear();
  for (const int rank : meeting->sides[0]->ranks) stations_[rank].rank_wake.notify_one();
  if (meeting->delay_seconds > 0) {
    for (Station& other : stations_) other.courier_wake.notify_one();
  }
  return true;
}

void Hub::with_timer(Station& station, const std::function<void(Stream&, EventPool&)>& work) {
  Device& device = leftover_ ? *leftover_->device : station.device;
  std::unique_lock<std::mutex> lock;
  if (leftover_) lock = std::unique_lock(leftover_->mutex);
  device.bind();
  if (!station.timer) station.timer = device.make_stream(Priority::kHigh);
  work(*station.timer, leftover_ ? leftover_->events : station.events);
  station.device.bind();
}

/// The link's time stands for the copy, so the two run side by side. The mark lies behind both.
Mark Hub::delay(Station& station, const Meeting& meeting, const Event& copied) {
  Mark finished;
  with_timer(station, [&](Stream& timer, EventPool& events) {
    for (const Mark& mark : meeting.started) timer.wait(*mark);
    for (const MeetingPtr& earlier : meeting.earlier) {
      for (const Mark& mark : earlier->finished) timer.wait(*mark);
    }
    timer.run(op::Delay{meeting.delay_seconds});
    timer.wait(copied);
    finished = events.mark(timer);
  });
  return finished;
}

Mark Hub::carry(Station& station, const Meeting& meeting, int position) {
  const Transfer& own = *meeting.sides[position];
  // An emulated link brings one transfer at a time, and fewer streams share fewer hardware queues.
  const bool by_sender = !own.collective() && meeting.delay_seconds == 0;
  std::unique_ptr<Stream>& slot = station.streams[own.ranks[by_sender ? 0 : position]];
  if (!slot) slot = station.device.make_stream(Priority::kHigh);
  Stream& stream = *slot;

  for (const Mark& mark : meeting.started) stream.wait(*mark);
  if (own.collective()) {
    // Nobody else touches this part of any member's tensor, so members need not keep in step.
    std::vector<Tensor> others;
    for (const auto& side : meeting.sides) {
      if (side->position != position) others.push_back(side->part(position));
    }
    if (own.sums()) station.adder->add(stream, own.part(position), others);
    if (own.spreads()) {
      for (const Tensor& other : others) copy(stream, own.part(position), other);
    }
  } else {
    for (std::size_t i = 0; i < own.tensors.size(); ++i) {
      copy(stream, meeting.sides[0]->tensors[i], own.tensors[i]);
    }
  }
  return asynchronous_ ? station.events.mark(stream) : nullptr;
}

}  // namespace baton::parallel
