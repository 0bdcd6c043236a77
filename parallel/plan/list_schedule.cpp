#include "parallel/plan/list_schedule.h"

#include <algorithm>
#include <cmath>

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

/// No pass takes less than this part of all of them, so that each ends after it begins.
constexpr double kLeastShare = 1e-6;
/// A weight gradient is not begun if urgent work will come within this share of its time.
constexpr double kPatience = 0.5;

/// A pass or a transfer of any micro-batch. The passes come first, and have their nodes' numbers.
struct Job {
  int stage = 0;
  int sender = kNone;  ///< The stage that a transfer comes from.
  double time = 0;
  bool filler = false;
  int predecessors = 0;
  int first_edge = kNone;
  double urgency = 0;  ///< The longest chain of work from its beginning on.
};

struct Edge {
  int successor = 0;
  int next = kNone;  ///< Of the same job.
};

/// A job of one micro-batch whose predecessors have all been placed.
struct Offer {
  int job = 0;
  int micro_batch = 0;
  double ready = 0;
  int sender = kNone;  ///< The rank that a transfer comes from.
};

struct RankState {
  std::vector<Offer> offers;  ///< Its passes, and the transfers to it.
  double free = 0;
  double sending_until = 0;
  double receiving_until = 0;
  int transfers = 0;

  bool stale = false;  ///< The next two have to be found again.
  int choice = kNone;
  double begin = HUGE_VAL;
};

struct Progress {
  int placed = 0;  ///< Predecessors.
  double ready = 0;
};

class Scheduler {
 public:
  Scheduler(const PassGraph& graph, const Plan& plan, const Timing& timing)
      : graph_(graph),
        plan_(plan),
        timing_(timing),
        stage_of_(plan.stages_of_blocks()),
        window_(std::min(plan.ranks(), plan.micro_batches)),
        ranks_(plan.ranks()),
        unplaced_(plan.micro_batches),
        finish_(plan.micro_batches) {
    result_.routes = find_routes(graph, stage_of_, plan.relay);
    result_.crossings.resize(2 * result_.routes.size() * plan.micro_batches);
    result_.ranks.resize(ranks_.size());
    for (int s = 0; s < std::ssize(plan.stages); ++s) first_ranks_.push_back(plan.rank_of(s, 0));
    add_passes();
    add_messages();
    find_urgencies();
  }

  Timetable run(std::span<const double> busy_until) && {
    for (std::size_t r = 0; r < busy_until.size(); ++r) {
      ranks_[r].free = ranks_[r].receiving_until = busy_until[r];
    }
    progress_.resize(window_ * jobs_.size());
    for (int m = 0; m < window_; ++m) admit(m, 0);
    for (RankState* next = earliest(); next != nullptr; next = earliest()) place(*next);
    for (const RankState& rank : ranks_) {
      result_.most_transfers = std::max(result_.most_transfers, rank.transfers);
    }
    result_.effort = jobs_.size() * plan_.micro_batches;
    return std::move(result_);
  }

 private:
  void connect(int from, int to) {
    edges_.push_back({to, jobs_[from].first_edge});
    jobs_[from].first_edge = static_cast<int>(edges_.size()) - 1;
    ++jobs_[to].predecessors;
  }

  void add_passes() {
    double total = 0;
    for (const auto& passes : timing_.passes) total += passes[0] + passes[1] + passes[2];
    const double least = total > 0 ? total * kLeastShare : 1;
    jobs_.reserve(graph_.nodes.size() + 2 * result_.routes.size());
    edges_.reserve(3 * jobs_.capacity());
    for (const PassGraph::Node& node : graph_.nodes) {
      const int pass = node.kind == Kind::kForward ? 0 : node.kind == Kind::kBackwardInput ? 1 : 2;
      const int job = static_cast<int>(jobs_.size());
      jobs_.push_back({.stage = stage_of_[node.block],
                       .time = std::max(timing_.passes[node.block][pass] / node.parts, least),
                       .filler = pass == 2 && plan_.schedule == Schedule::kDeferred});
      if (job > 0 && graph_.nodes[job - 1].block == node.block) connect(job - 1, job);
    }
  }

  double time_of(const Route& route) const {
    double layers = 0;
    for (const ValueId id : route.values) {
      const ValueSpec& value = graph_.model.parts().values[id];
      if (value.is_sequence()) layers += static_cast<double>(value.cols);
    }
    layers /= graph_.model.config().units;
    if (graph_.messages[route.message].slice != kNone) layers /= plan_.time_slices;
    return timing_.latency + layers * timing_.sequence;
  }

  void add_messages() {
    for (const PassGraph::Message& message : graph_.messages) {
      for (const PassGraph::Reader& reader : message.readers) {
        if (stage_of_[reader.block] != stage_of_[message.producer]) continue;
        connect(message.written_by, reader.needed_by);
        connect(reader.returned_by, message.taken_by);
      }
    }
    for (const Route& route : result_.routes) {
      const PassGraph::Message& message = graph_.messages[route.message];
      const int home = stage_of_[message.producer];
      const int out = static_cast<int>(jobs_.size());
      const int back = out + 1;
      const double time = time_of(route);
      jobs_.push_back({route.stage, home, time});
      jobs_.push_back({home, route.stage, time});
      connect(message.written_by, out);
      connect(back, message.taken_by);
      for (const PassGraph::Reader* reader : route.readers) {
        connect(out, reader->needed_by);
        connect(reader->returned_by, back);
      }
    }
  }

  void find_urgencies() {
    std::vector<int> order;
    std::vector<int> reached(jobs_.size());
    for (int job = 0; job < std::ssize(jobs_); ++job) {
      if (jobs_[job].predecessors == 0) order.push_back(job);
    }
    roots_ = order;
    for (std::size_t i = 0; i < order.size(); ++i) {
      for (int e = jobs_[order[i]].first_edge; e != kNone; e = edges_[e].next) {
        const int successor = edges_[e].successor;
        if (++reached[successor] == jobs_[successor].predecessors) order.push_back(successor);
      }
    }
    for (std::size_t i = order.size(); i-- > 0;) {
      Job& job = jobs_[order[i]];
      for (int e = job.first_edge; e != kNone; e = edges_[e].next) {
        job.urgency = std::max(job.urgency, jobs_[edges_[e].successor].urgency);
      }
      job.urgency += job.time;
    }
    if (plan_.schedule == Schedule::kDeferred) return;
    for (std::size_t n = 0; n < graph_.nodes.size(); ++n) {
      if (graph_.nodes[n].kind == Kind::kBackwardWeights) jobs_[n].urgency = HUGE_VAL;
    }
  }

  int rank_of(int stage, int micro_batch) const {
    return first_ranks_[stage] + micro_batch % plan_.stages[stage].replicas;
  }

  /// A micro-batch takes over the counters of the one that has made room for it.
  Progress* progress_of(int micro_batch) {
    return &progress_[micro_batch % window_ * jobs_.size()];
  }

  void admit(int micro_batch, double time) {
    std::fill_n(progress_of(micro_batch), jobs_.size(), Progress{});
    unplaced_[micro_batch] = static_cast<int>(jobs_.size());
    for (const int job : roots_) offer({job, micro_batch, time});
  }

  void offer(Offer offer) {
    const Job& job = jobs_[offer.job];
    if (job.sender != kNone) offer.sender = rank_of(job.sender, offer.micro_batch);
    RankState& rank = ranks_[rank_of(job.stage, offer.micro_batch)];
    rank.offers.push_back(offer);
    rank.stale = true;
  }

  bool precedes(const Offer& one, const Offer& other) const {
    if (one.micro_batch != other.micro_batch) return one.micro_batch < other.micro_batch;
    return jobs_[one.job].urgency > jobs_[other.job].urgency;
  }

  /// The offer that can begin first, of those that it is shown.
  struct Earliest {
    int offer = kNone;
    double begin = HUGE_VAL;
  };

  double begin_of(const Offer& offer, const RankState& rank) const {
    if (offer.sender == kNone) return std::max(offer.ready, rank.free);
    return std::max({offer.ready, ranks_[offer.sender].sending_until, rank.receiving_until});
  }

  void choose(RankState& rank) const {
    Earliest transfer;
    Earliest urgent;
    Earliest filler;
    double arrival = HUGE_VAL;
    for (int o = 0; o < std::ssize(rank.offers); ++o) {
      const Offer& offer = rank.offers[o];
      const Job& job = jobs_[offer.job];
      const bool travels = job.sender != kNone;
      Earliest& best = travels ? transfer : job.filler ? filler : urgent;
      const double begin = begin_of(offer, rank);
      if (travels) arrival = std::min(arrival, begin + job.time);
      if (begin < best.begin || (begin == best.begin && precedes(offer, rank.offers[best.offer]))) {
        best = {o, begin};
      }
    }
    Earliest pass = urgent;
    if (filler.offer != kNone) {
      const double patience = kPatience * jobs_[rank.offers[filler.offer].job].time;
      if (std::min(urgent.begin, arrival) > filler.begin + patience) pass = filler;
    }
    const Earliest& chosen = transfer.begin <= pass.begin ? transfer : pass;
    rank.choice = chosen.offer;
    rank.begin = chosen.begin;
    rank.stale = false;
  }

  /// Null once everything has been placed.
  RankState* earliest() {
    RankState* found = nullptr;
    for (RankState& rank : ranks_) {
      // Another rank may have taken the sender's link meanwhile.
      if (rank.stale ||
          (rank.choice != kNone && begin_of(rank.offers[rank.choice], rank) > rank.begin)) {
        choose(rank);
      }
      if (rank.choice == kNone) continue;
      if (found == nullptr || rank.begin < found->begin ||
          (rank.begin == found->begin &&
           precedes(rank.offers[rank.choice], found->offers[found->choice]))) {
        found = &rank;
      }
    }
    return found;
  }

  void occupy_links(RankState& from, RankState& to, double until) const {
    from.sending_until = to.receiving_until = until;
    if (!timing_.duplex) from.receiving_until = to.sending_until = until;
    ++from.transfers;
    ++to.transfers;
  }

  void place(RankState& rank) {
    const Offer taken = rank.offers[rank.choice];
    rank.offers[rank.choice] = rank.offers.back();
    rank.offers.pop_back();
    rank.stale = true;

    const Job& job = jobs_[taken.job];
    const int m = taken.micro_batch;
    const double end = rank.begin + job.time;
    if (job.sender != kNone) {
      occupy_links(ranks_[taken.sender], rank, end);
      const std::size_t crossing = taken.job - graph_.nodes.size();
      result_.crossings[2 * result_.routes.size() * m + crossing] = {rank.begin, end};
    } else {
      rank.free = end;
      result_.ranks[&rank - ranks_.data()].push_back({taken.job, m, rank.begin, end});
    }
    for (int e = job.first_edge; e != kNone; e = edges_[e].next) {
      const int successor = edges_[e].successor;
      Progress& progress = progress_of(m)[successor];
      progress.ready = std::max(progress.ready, end);
      if (++progress.placed == jobs_[successor].predecessors) offer({successor, m, progress.ready});
    }
    finish_[m] = std::max(finish_[m], end);
    result_.length = std::max(result_.length, end);
    if (--unplaced_[m] == 0 && m + window_ < plan_.micro_batches) admit(m + window_, finish_[m]);
  }

  const PassGraph& graph_;
  const Plan& plan_;
  const Timing& timing_;
  std::vector<int> stage_of_;
  std::vector<int> first_ranks_;  // By stage.
  int window_;

  std::vector<Job> jobs_;
  std::vector<Edge> edges_;
  std::vector<int> roots_;

  std::vector<RankState> ranks_;
  std::vector<Progress> progress_;  // By micro-batch under way, and job.
  std::vector<int> unplaced_;       // By micro-batch.
  std::vector<double> finish_;      // Likewise.
  Timetable result_;
};

}  // namespace

Timetable list_schedule(const PassGraph& graph, const Plan& plan, const Timing& timing,
                        std::span<const double> busy_until) {
  return Scheduler(graph, plan, timing).run(busy_until);
}

}  // namespace baton::parallel
