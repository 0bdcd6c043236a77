#include "parallel/planner/search/simulator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <stdexcept>

namespace baton::parallel {
namespace {

/// Ranks do not end an update together, so one is timed from the end of another.
constexpr int kUpdates = 2;
/// Work that would end within this long of the first to end does so with it.
constexpr double kTieSeconds = 1e-12;

/// One direction of a rank's link, or both.
struct Lane {
  std::deque<int> started;  ///< In order, until they are done.
  bool busy = false;
};

struct RankState {
  std::size_t next = 0;  ///< Counts on through the updates.
  int awaited = kNone;
  int transfers = 0;  ///< That are moving.
  bool computing = false;
  std::array<Lane, 2> lanes;
};

struct TransferState {
  int arrivals = 0;
  bool done = false;
};

/// Compute or a transfer, under way.
struct Activity {
  int rank = kNone;
  int transfer = kNone;
  double left = 0;  ///< Seconds, at full speed.
  double slowdown = 1;
  /// The network ports that it takes: (2 x machine + direction, how many).
  std::vector<std::pair<int, int>> ports;
};

class Simulator {
 public:
  Simulator(const Program& program, const Durations& durations, const Topology& topology)
      : program_(program),
        durations_(durations),
        topology_(topology),
        ranks_(program.ranks.size()),
        transfers_(kUpdates * program.transfers.size()),
        port_load_(2 * topology.machines.size()),
        result_{.compute_seconds = std::vector<double>(program.ranks.size())} {
    for (int busy = 0; busy <= std::ssize(ranks_); ++busy) {
      crowding_.push_back(1 + value_at(topology.crowding, busy));
    }
  }

  Simulation run() && {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) advance(rank);
    for (begin_transfers(); !running_.empty(); begin_transfers()) pass_time();
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      if (ranks_[rank].next < kUpdates * program_.ranks[rank].actions.size()) {
        throw std::logic_error("the simulated ranks wait for each other");
      }
    }
    // No update is quicker than the busiest host can queue its transfers.
    result_.step_seconds =
        std::max(now_ - first_end_, topology_.host_seconds * most_transfers(program_));
    return std::move(result_);
  }

 private:
  const PlannedTransfer& planned(int transfer) const {
    return program_.transfers[transfer % program_.transfers.size()];
  }

  template <typename Visit>
  void for_lanes(int transfer, int rank, const Visit& visit) {
    const PlannedTransfer& plan = planned(transfer);
    std::array<Lane, 2>& lanes = ranks_[rank].lanes;
    if (topology_.queueing == Queueing::kOneAtATime) return visit(lanes[0]);
    if (plan.crosses_cut()) return visit(lanes[plan.received_by(rank) ? 1 : 0]);
    visit(lanes[0]);
    visit(lanes[1]);
  }

  /// Goes through a rank's actions until one takes time.
  void advance(int rank) {
    RankState& state = ranks_[rank];
    const std::vector<Action>& actions = program_.ranks[rank].actions;
    for (; state.next < kUpdates * actions.size(); ++state.next) {
      if (state.next == actions.size() && state.awaited == kNone) first_end_ = now_;
      const std::size_t index = state.next % actions.size();
      const Action& action = actions[index];
      if (action.computes()) {
        running_.push_back({.rank = rank, .left = durations_.actions[rank][index]});
        state.computing = true;
        ++computing_;
        return;
      }
      const int transfer =
          static_cast<int>(state.next / actions.size() * program_.transfers.size()) +
          action.transfer;
      if (action.kind == Action::Kind::kStart) {
        start(transfer, rank);
      } else {
        state.awaited = transfers_[transfer].done ? kNone : transfer;
        if (state.awaited != kNone) return;
      }
    }
  }

  void start(int transfer, int rank) {
    for_lanes(transfer, rank, [&](Lane& lane) { lane.started.push_back(transfer); });
    if (++transfers_[transfer].arrivals == std::ssize(planned(transfer).ranks)) {
      matched_.push_back(transfer);
    }
  }

  void begin_transfers() {
    const bool in_order = topology_.queueing != Queueing::kEachWay;
    std::erase_if(matched_, [&](int transfer) {
      bool free = true;
      for (const int rank : planned(transfer).ranks) {
        for_lanes(transfer, rank, [&](const Lane& lane) {
          free = free && !lane.busy && (!in_order || lane.started.front() == transfer);
        });
        if (!free) return false;
      }
      running_.push_back({.transfer = transfer,
                          .left = durations_.transfers[transfer % program_.transfers.size()],
                          .ports = ports_of(planned(transfer))});
      occupy(running_.back(), true);
      return true;
    });
  }

  std::vector<std::pair<int, int>> ports_of(const PlannedTransfer& transfer) const {
    if (transfer.crosses_cut()) {
      const int from = topology_.machines[transfer.ranks[0]];
      const int to = topology_.machines[transfer.ranks[1]];
      if (from == to) return {};
      return {{2 * from, 1}, {2 * to + 1, 1}};
    }
    const std::map<int, int> members = topology_.members_by_machine(transfer.ranks);
    std::vector<std::pair<int, int>> ports;
    if (members.size() == 1) return ports;
    for (const auto& [machine, count] : members) {
      for (const int way : {0, 1}) {
        ports.emplace_back(2 * machine + way, std::min(count, topology_.ports));
      }
    }
    return ports;
  }

  void occupy(const Activity& activity, bool taking) {
    for (const auto& [place, count] : activity.ports) port_load_[place] += taking ? count : -count;
    for (const int rank : planned(activity.transfer).ranks) {
      ranks_[rank].transfers += taking ? 1 : -1;
      for_lanes(activity.transfer, rank, [&](Lane& lane) {
        lane.busy = taking;
        if (!taking) lane.started.erase(std::ranges::find(lane.started, activity.transfer));
      });
    }
  }

  double slowdown_of(const Activity& activity) const {
    if (activity.transfer == kNone) {
      return crowding_[computing_] * (ranks_[activity.rank].transfers > 0 ? 1 + topology_.drag : 1);
    }
    double sharing = 1;
    for (const auto& port : activity.ports) {
      sharing = std::max(sharing, 1.0 * port_load_[port.first] / topology_.ports);
    }
    const bool dragged = std::ranges::any_of(planned(activity.transfer).ranks,
                                             [&](int rank) { return ranks_[rank].computing; });
    return sharing * (dragged ? 1 + topology_.drag : 1);
  }

  /// Moves the clock to the next end of anything.
  void pass_time() {
    double seconds = HUGE_VAL;
    for (Activity& activity : running_) {
      activity.slowdown = slowdown_of(activity);
      seconds = std::min(seconds, activity.left * activity.slowdown);
    }
    now_ += seconds;
    ended_.clear();
    for (std::size_t a = 0; a < running_.size();) {
      Activity& activity = running_[a];
      if (activity.transfer == kNone) result_.compute_seconds[activity.rank] += seconds / kUpdates;
      if (activity.left * activity.slowdown > seconds + kTieSeconds) {
        activity.left -= seconds / activity.slowdown;
        ++a;
        continue;
      }
      std::swap(activity, running_.back());
      ended_.push_back(std::move(running_.back()));
      running_.pop_back();
    }
    for (const Activity& activity : ended_) finish(activity);
  }

  void finish(const Activity& activity) {
    if (activity.transfer == kNone) {
      ranks_[activity.rank].computing = false;
      --computing_;
      ++ranks_[activity.rank].next;
      advance(activity.rank);
      return;
    }
    transfers_[activity.transfer].done = true;
    occupy(activity, false);
    for (const int rank : planned(activity.transfer).ranks) {
      if (ranks_[rank].awaited == activity.transfer) advance(rank);
    }
  }

  const Program& program_;
  const Durations& durations_;
  const Topology& topology_;
  std::vector<double> crowding_;  // By the number of ranks that compute.

  double now_ = 0;
  double first_end_ = 0;
  std::vector<RankState> ranks_;
  std::vector<TransferState> transfers_;  // Those of one update, and then those of the next.
  std::vector<int> matched_;              // Started by all their ranks, and not yet moving.
  std::vector<Activity> running_;
  std::vector<Activity> ended_;
  std::vector<int> port_load_;
  int computing_ = 0;
  Simulation result_;
};

}  // namespace

int most_transfers(const Program& program) {
  std::ptrdiff_t most = 0;
  for (const RankProgram& rank : program.ranks) {
    most = std::max(most, std::ranges::count(rank.actions, Action::Kind::kStart, &Action::kind));
  }
  return static_cast<int>(most);
}

Simulation simulate(const Program& program, const Durations& durations, const Topology& topology) {
  if (std::ssize(program.ranks) > topology.ranks()) {
    throw std::invalid_argument("the plan has more ranks than there are devices");
  }
  return Simulator(program, durations, topology).run();
}

}  // namespace baton::parallel
