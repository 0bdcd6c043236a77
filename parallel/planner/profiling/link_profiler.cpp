#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "parallel/comm/liveness.h"
#include "parallel/comm/machines.h"
#include "parallel/comm/timing.h"
#include "parallel/planner/profiling/profiler.h"
#include "parallel/planner/profiling/stage_benchmark.h"

namespace baton::parallel {
namespace {

/// Messages grow by a factor from the smallest, until they are as large as any that the workload
/// has, or until their size alone costs enough time to give the link's bandwidth.
constexpr std::size_t kSmallestBytes = 1 << 10;
constexpr std::size_t kLargestBytes = 32 << 20;
constexpr std::size_t kGrowth = 8;
constexpr double kTellingSeconds = 0.01;

/// Short work is repeated to fill about this long, and the median of a few such rounds counts.
constexpr double kTransferSeconds = 0.002;
constexpr double kComputeSeconds = 0.02;
constexpr int kMostRepeats = 8;
constexpr int kTransferRounds = 3;
constexpr int kMostPlays = 64;
constexpr int kComputeRounds = 5;
/// Slow work gets fewer rounds.
constexpr double kLongSeconds = 0.1;

int repeats_to_fill(double seconds, double each, int most = kMostRepeats) {
  return static_cast<int>(std::clamp<double>(std::round(seconds / each), 1, most));
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Every rank makes each call. They all get the same times, and so take the same decisions.
class LinkProfiler {
 public:
  LinkProfiler(Rank& rank, const Workload& workload, std::size_t memory)
      : rank_(rank),
        stream_(rank.device.make_stream(Priority::kHigh)),
        start_(rank.device.make_event(true)),
        end_(rank.device.make_event(true)),
        capacity_(std::max(std::min({largest_message(workload), kLargestBytes, memory / 4}) /
                               kSmallestBytes * kSmallestBytes,
                           2 * kSmallestBytes)),
        buffer_(rank.device.allocate(capacity_)) {
    stream_->run(op::Zero{message(capacity_)});
  }
  ~LinkProfiler() { rank_.communicator.abandon(); }
  LinkProfiler(const LinkProfiler&) = delete;
  LinkProfiler& operator=(const LinkProfiler&) = delete;

  std::size_t capacity() const { return capacity_; }
  Stream& stream() { return *stream_; }
  double host_seconds() const { return host_seconds_; }

  Curve time_sends(int peer) {
    rank_.communicator.connect({}, {{0, peer}});
    Curve there_and_back = time_sizes([&](const Tensor& tensor) {
      if (rank_.index != 0 && rank_.index != peer) return;
      Communicator& link = rank_.communicator;
      const int other = peer - rank_.index;
      for (const bool sending : {rank_.index == 0, rank_.index != 0}) {
        link.wait(sending ? link.send({&tensor, 1}, other, *stream_)
                          : link.receive({&tensor, 1}, other, *stream_),
                  *stream_);
      }
    });
    for (auto& point : there_and_back) point.second /= 2;
    host_seconds_ /= 2;
    return there_and_back;
  }

  Curve time_sums(const Group& group) {
    rank_.communicator.connect({group}, {});
    return time_sizes([&](const Tensor& tensor) {
      if (!contains(group, rank_.index)) return;
      rank_.communicator.wait(rank_.communicator.all_reduce(tensor, group, *stream_), *stream_);
    });
  }

  Curve time_crowding(StageBenchmark& work, double once) {
    const int plays = repeats_to_fill(kComputeSeconds, once, kMostPlays);
    std::vector<int> counts;
    for (int busy = 1; busy < rank_.count; busy *= 2) counts.push_back(busy);
    counts.push_back(rank_.count);
    const std::vector<double> seconds = time_by_turns(counts.size(), once, [&](std::size_t turn) {
      for (int p = 0; p < plays && rank_.index < counts[turn]; ++p) work.play();
    });
    Curve crowding;
    for (std::size_t turn = 0; turn < counts.size(); ++turn) {
      crowding[counts[turn]] = std::max(seconds[turn] / seconds[0] - 1, 0.0);
    }
    return crowding;
  }

  /// Runs compute and sums of about equal length, apart and then side by side.
  double time_drag(StageBenchmark& work, double once, const Curve& sums) {
    std::size_t bytes = capacity_;
    while (bytes > kSmallestBytes && value_at(sums, bytes) > std::max(once, kTellingSeconds)) {
      bytes /= 2;
    }
    const double each = value_at(sums, bytes);
    const int plays = repeats_to_fill(each, once);
    const int transfers = repeats_to_fill(once, each);
    const Group everyone = all_ranks(rank_.count);
    enum Turn : std::uint8_t { kCompute, kSums, kBoth };
    const std::vector<double> seconds =
        time_by_turns(kBoth + 1, std::max(once, each), [&](std::size_t turn) {
          std::vector<Ticket> tickets(turn == kCompute ? 0 : transfers);
          for (Ticket& ticket : tickets) {
            ticket = rank_.communicator.all_reduce(message(bytes), everyone, *stream_);
          }
          for (int p = 0; p < plays && turn != kSums; ++p) work.play();
          for (const Ticket ticket : tickets) rank_.communicator.wait(ticket, *stream_);
        });
    const auto [shorter, longer] = std::minmax(seconds[kCompute], seconds[kSums]);
    return std::clamp((seconds[kBoth] - longer) / shorter, 0.0, 1.0);
  }

  /// The seconds that the slowest device takes over `work`, which all start together. A GPU is held
  /// for `head_start` first, so that its host can get ahead, as it does in training.
  double time_once(double head_start, const std::function<void()>& work) {
    stream_->synchronize();
    rank_.control.all_gather({});
    if (head_start > 0 && rank_.device.info().asynchronous) stream_->run(op::Delay{head_start});
    stream_->record(*start_);
    const Clock::time_point began = Clock::now();
    work();
    queueing_seconds_ = seconds_since(began);
    stream_->record(*end_);
    stream_->synchronize();
    queueing_seconds_ = slowest(queueing_seconds_);
    return slowest(end_->seconds_since(*start_));
  }

 private:
  /// All the gradients, or a batch's activations at a cut.
  static std::size_t largest_message(const Workload& workload) {
    std::int64_t elements = 0;
    for (const ParameterSpec& spec : workload.model.parameters()) elements += spec.size();
    const double values =
        workload.sentences() * workload.positions() * workload.model.config().units;
    return std::max(elements, static_cast<std::int64_t>(values)) * sizeof(float);
  }

  Tensor message(std::size_t bytes) const {
    return Tensor::dense(buffer_.get(), DType::kF32, 1,
                         static_cast<std::int64_t>(bytes / sizeof(float)));
  }

  double slowest(double own) {
    double most = 0;
    for (const std::string& seconds : rank_.control.all_gather(fmt::format("{}", own))) {
      most = std::max(most, std::stod(seconds));
    }
    return most;
  }

  /// The median time of each of several variants. They take turns, so a drift affects them alike.
  std::vector<double> time_by_turns(std::size_t variants, double expected,
                                    const std::function<void(std::size_t)>& work) {
    std::vector<std::vector<double>> rounds(variants);
    for (int round = 0; round < (expected > kLongSeconds ? 1 : kComputeRounds); ++round) {
      for (std::size_t turn = 0; turn < variants; ++turn) {
        rounds[turn].push_back(time_once(0, [&] { work(turn); }));
      }
    }
    std::vector<double> medians(variants);
    std::ranges::transform(rounds, medians.begin(), median);
    return medians;
  }

  Curve time_sizes(const std::function<void(const Tensor&)>& transfer) {
    Curve curve;
    for (std::size_t bytes = kSmallestBytes;; bytes = std::min(bytes * kGrowth, capacity_)) {
      const double once = time_once(0, [&] { transfer(message(bytes)); });
      const int repeats = repeats_to_fill(kTransferSeconds, once);
      const double head_start = std::min(2 * repeats * queueing_seconds_, kTransferSeconds);
      std::vector<double> rounds(once > kLongSeconds ? 1 : kTransferRounds);
      for (double& round : rounds) {
        round = time_once(head_start, [&] {
          for (int r = 0; r < repeats; ++r) transfer(message(bytes));
        });
      }
      const double seconds = median(rounds);
      if (curve.empty()) host_seconds_ = queueing_seconds_ / repeats;
      curve[static_cast<double>(bytes)] = seconds / repeats;
      if (bytes == capacity_ || seconds / repeats > curve.begin()->second * 2 + kTellingSeconds) {
        return without_spikes(curve);
      }
    }
  }

  /// A smaller message is never really slower than a larger one.
  static Curve without_spikes(Curve curve) {
    double least = HUGE_VAL;
    std::for_each(curve.rbegin(), curve.rend(),
                  [&](auto& point) { point.second = least = std::min(least, point.second); });
    return curve;
  }

  Rank& rank_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> start_;
  std::unique_ptr<Event> end_;
  std::size_t capacity_;
  Buffer buffer_;
  double queueing_seconds_ = 0;  ///< What the latest work took of the slowest host.
  double host_seconds_ = 0;      ///< Likewise for one of the latest curve's smallest transfers.
};

Queueing queueing_of(const Rank& rank) {
  if (rank.communicator.name() == "nccl") return Queueing::kOneAtATime;
  return rank.device.info().asynchronous ? Queueing::kEachWayInOrder : Queueing::kEachWay;
}

/// Opening a group can take NCCL a second, so only a few are timed.
void time_links(LinkProfiler& profiler, Topology& topology) {
  Group neighbours;
  Group strangers;
  for (int rank = 0; rank < topology.ranks(); ++rank) {
    (topology.machines[rank] == 0 ? neighbours : strangers).push_back(rank);
  }
  if (neighbours.size() > 1) {
    topology.inner.all_reduce[std::ssize(neighbours)] = profiler.time_sums(neighbours);
    if (neighbours.size() > 2) {
      topology.inner.all_reduce[2] = profiler.time_sums({0, neighbours[1]});
    }
    topology.inner.send = profiler.time_sends(neighbours[1]);
  }
  if (!strangers.empty()) {
    topology.network.all_reduce[topology.ranks()] = profiler.time_sums(all_ranks(topology.ranks()));
    topology.network.send = profiler.time_sends(strangers.front());
    if (neighbours.size() == 1) topology.inner = topology.network;
  }
}

}  // namespace

Topology profile_topology(Rank& rank, const Workload& workload, std::size_t memory,
                          int micro_batches) {
  Topology topology{.machines = find_machines(rank.control), .queueing = queueing_of(rank)};
  LinkProfiler profiler(rank, workload, memory);
  time_links(profiler, topology);
  if (rank.device.info().asynchronous) topology.host_seconds = profiler.host_seconds();

  const std::vector<BlockRange> ranges = ranges_that_fit(
      workload, rank.device, memory - std::min(memory, profiler.capacity()), micro_batches);
  if (ranges.empty()) return topology;
  const BlockRange blocks = ranges.back();
  StageBenchmark work(workload, rank.device, profiler.stream(), blocks, micro_batches, rank.count);
  work.feed(workload.batches[workload.batches.size() / 2]);
  work.learn({{Action::Kind::kForward, blocks}, {Action::Kind::kBackward, blocks}});
  const double once = profiler.time_once(0, [&] { work.play(); });
  topology.crowding = profiler.time_crowding(work, once);
  const Link& widest = topology.network.all_reduce.empty() ? topology.inner : topology.network;
  topology.drag = profiler.time_drag(work, once, widest.all_reduce.rbegin()->second);
  return topology;
}

}  // namespace baton::parallel
