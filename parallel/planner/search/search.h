#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "parallel/planner/search/predictor.h"

namespace baton::parallel {

/// What the user has fixed. The search chooses whatever is absent.
struct Constraints {
  int ranks = 1;  ///< On offer. A named strategy uses them all, unless it is kSingle.
  std::optional<Strategy> strategy;
  int micro_batches = 0;  ///< Rounded up to fit the replicas. Zero is free.
  std::optional<Schedule> schedule;
  std::optional<bool> sharded_update;
  std::optional<bool> half_exchange = false;  ///< It changes the rounding, so it is not free.
  MemoryBudget memory;
  bool wavefronts = false;  ///< Whether to search them as well as chains.
  int time_slices = 0;      ///< Zero is free.
  int softmax_shards = 0;   ///< Likewise.

  /// Whether only a wavefront will do.
  bool needs_wavefront() const { return time_slices > 1 || softmax_shards > 1; }
};

/// The model and its longest batch fit under no plan that the constraints allow.
class NoPlanFits : public OutOfMemory {
 public:
  NoPlanFits(const std::string& message, const MemoryNeed& least)
      : OutOfMemory(message), need(least) {}

  MemoryNeed need;  ///< Of the plan that comes nearest.
};

struct Candidate {
  Plan plan;
  Prediction prediction;
  std::optional<double> trial_seconds;  ///< For a step, if it has been run.
  /// It lacks the slices or shards that were asked for, and is listed only for comparison.
  bool baseline = false;
};

/// The numbers of micro-batches that the search will try, and so the sizes to profile.
std::vector<int> micro_batch_counts(const Workload& workload, Device& device,
                                    const Constraints& constraints);

/// Every plan that was simulated and fits, the fastest first. There is at least one: otherwise it
/// throws NoPlanFits. The same inputs give the same list.
std::vector<Candidate> search(Predictor& predictor, const Constraints& constraints,
                              const std::vector<int>& counts,
                              const std::function<void()>& progress = {});

/// For a workload of which one block is too large for a device, even at the smallest size.
[[noreturn]] void refuse_oversized_block(const Workload& workload, Device& device,
                                         const Constraints& constraints, int micro_batches);

/// The places of the best candidate of each strategy on each number of ranks, ascending.
std::vector<std::size_t> best_of_each_kind(const std::vector<Candidate>& candidates);

/// The place of the one with the fewest ranks, and then the fewest micro-batches. If that has one
/// rank, it is what a job of one device would run.
std::size_t plainest(const std::vector<Candidate>& candidates);

/// The places of those that are too close to tell apart by prediction. Empty if one clearly leads.
std::vector<std::size_t> close_candidates(const std::vector<Candidate>& candidates);

/// The place of the one to run: the fastest, by trial if there were any, even with its margin
/// added. A plan with more devices has to win clearly, since a tie is not worth them.
std::size_t choose(const std::vector<Candidate>& candidates);

}  // namespace baton::parallel
