// A beam search that builds plans from the last stage to the first. Its estimate of a step is the
// way of one micro-batch through all stages and back, then the other micro-batches at the pace of
// the slowest stage or link, and then the slowest exchange of gradients with its update.

#include "parallel/planner/search/divisions.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace baton::parallel {
namespace {

constexpr std::size_t kBeamWidth = 4;
/// A very deep model is cut only at this many places. The search then moves the cuts by blocks.
constexpr int kMostCuts = 24;

/// The stages from some block to the end of the model.
struct Tail {
  Stage stage;  ///< The first of them.
  const Tail* rest = nullptr;
  double trip = 0;
  double others = 0;
  double ending = 0;

  double estimate() const { return trip + others + ending; }
};

/// The best first.
using Beam = std::vector<Tail>;

void offer(Beam& beam, const Tail& tail) {
  if (beam.size() == kBeamWidth) {
    if (tail.estimate() >= beam.back().estimate()) return;
    beam.pop_back();
  }
  beam.insert(std::ranges::upper_bound(beam, tail.estimate(), {}, &Tail::estimate), tail);
}

/// What a range of blocks costs each rank that has it.
struct Load {
  double passes = 0;  ///< Seconds for a micro-batch.
  double backward = 0;
  double dense = 0;  ///< Elements of gradients.
  double tables = 0;
};

class Divider {
 public:
  Divider(Predictor& predictor, int most_ranks, int micro_batches, const MemoryBudget* budget)
      : predictor_(predictor),
        workload_(predictor.workload()),
        most_ranks_(most_ranks),
        micro_batches_(micro_batches),
        budget_(budget) {
    const int blocks = workload_.model.block_count();
    const int parts = std::min(blocks, kMostCuts);
    for (int part = 0; part <= parts; ++part) cuts_.push_back(part * blocks / parts);
    // The softmax is the block that most often wants ranks to itself.
    if (parts < blocks) cuts_[parts - 1] = blocks - 1;
    beams_.assign(cuts_.size(), std::vector<Beams>(most_ranks + 1));
  }

  std::vector<Division> run() && {
    const int last = static_cast<int>(cuts_.size()) - 1;
    beams_[last][0][0].emplace_back();
    for (int end = last; end > 0; --end) {
      for (int begin = 0; begin < end; ++begin) extend(begin, end);
    }
    std::vector<Division> found;
    for (const Beams& beams : beams_[0]) {
      for (const Beam& beam : beams) {
        for (const Tail& whole : beam) found.push_back({plan_of(whole), whole.estimate()});
      }
    }
    return found;
  }

 private:
  /// Without replicas, with them, and the one stage that is a whole plan.
  using Beams = std::array<Beam, 3>;

  /// The micro-batches that each replica takes after its first.
  int later_turns(int replicas) const { return micro_batches_ / replicas - 1; }

  Load load_of(BlockRange blocks) {
    const PassTimes& passes = predictor_.passes(micro_batches_);
    Load load{.backward = passes.seconds(Action::Kind::kBackward, blocks)};
    load.passes = load.backward + passes.seconds(Action::Kind::kForward, blocks) +
                  2 * predictor_.profile().launch;
    for (const ParameterId id : workload_.model.parameters_of(blocks)) {
      const ParameterSpec& spec = workload_.model.parameters()[id];
      if (spec.table) {
        load.tables += std::min<double>(spec.trainable_rows, words_ / 2) * spec.cols;
      } else {
        load.dense += spec.size();
      }
    }
    return load;
  }

  /// The stage's ranks are not known yet, so this takes them to be the first.
  double ending_of(const Load& load, int replicas) const {
    Group group(replicas);
    std::iota(group.begin(), group.end(), 0);
    const double elements = load.dense + load.tables;
    const double sum = predictor_.topology().all_reduce_seconds(group, elements * sizeof(float));
    // Part of the exchange hides behind the last backward pass.
    return sum - std::min(sum, load.backward) / 2 +
           elements * (predictor_.profile().norm + predictor_.profile().update);
  }

  bool may_fit(const Stage& stage, const Load& load, int ranks_from_here) {
    if (budget_ == nullptr) return true;
    const MemoryNeed& need = predictor_.stage_need(stage.blocks.span(), micro_batches_);
    const int shardable = (workload_.options.precision == DType::kF32 ? 0 : 1) +
                          (workload_.options.optimizer == Optimizer::kAdam ? 2 : 0) +
                          (workload_.options.moving_average > 0 ? 1 : 0);
    const double saved = load.dense * shardable * sizeof(float) * (1 - 1.0 / stage.replicas);
    const int slots = ceil_div(std::min(ranks_from_here, micro_batches_), stage.replicas);
    return static_cast<double>(need.parameters + need.slot * slots) - saved <=
           static_cast<double>(budget_->for_each_of(ranks_from_here));
  }

  void extend(int begin, int end) {
    const BlockRange blocks{cuts_[begin], cuts_[end]};
    const Load load = load_of(blocks);
    const bool at_end = blocks.end == workload_.model.block_count();
    const double bytes = at_end ? 0 : predictor_.cut_bytes(blocks.end, micro_batches_);
    const Topology& topology = predictor_.topology();
    for (int replicas = 1; replicas <= std::min(most_ranks_, micro_batches_); ++replicas) {
      if (micro_batches_ % replicas != 0) continue;
      const Stage stage{blocks, replicas};
      const double ending = ending_of(load, replicas);
      for (int later = 0; later + replicas <= most_ranks_; ++later) {
        const Beams& rests = beams_[end][later];
        if (rests[0].empty() && rests[1].empty()) continue;
        if (!may_fit(stage, load, later + replicas)) continue;
        // Counted from the other end, the same ranks are as far apart.
        const double sends =
            at_end ? 0 : 2 * topology.send_seconds(0, std::max(later, replicas), bytes);
        for (const int replicated : {0, 1}) {
          int kind = replicas > 1 ? 1 : replicated;
          if (at_end && begin == 0) kind = 2;
          for (const Tail& rest : rests[replicated]) {
            const int narrower = at_end ? replicas : std::min(replicas, rest.stage.replicas);
            offer(beams_[begin][later + replicas][kind],
                  {stage, &rest, rest.trip + load.passes + sends,
                   std::max({rest.others, later_turns(replicas) * load.passes,
                             later_turns(narrower) * sends}),
                   std::max(rest.ending, ending)});
          }
        }
      }
    }
  }

  Plan plan_of(const Tail& whole) const {
    Plan plan{.micro_batches = micro_batches_};
    for (const Tail* tail = &whole; tail->rest != nullptr; tail = tail->rest) {
      plan.stages.push_back(tail->stage);
    }
    return plan;
  }

  Predictor& predictor_;
  const Workload& workload_;
  double words_ = workload_.words();
  int most_ranks_;
  int micro_batches_;
  const MemoryBudget* budget_;
  std::vector<int> cuts_;
  /// By the first cut and the number of ranks. A cut's beams are final before they are extended.
  std::vector<std::vector<Beams>> beams_;
};

}  // namespace

std::vector<Division> promising_divisions(Predictor& predictor, int most_ranks, int micro_batches,
                                          const MemoryBudget* budget) {
  return Divider(predictor, most_ranks, micro_batches, budget).run();
}

}  // namespace baton::parallel
