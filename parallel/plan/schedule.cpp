#include "parallel/plan/schedule.h"

// Think of micro-batch m as entering the pipeline at turn m. Every stage runs its forward pass in
// that turn, and its backward pass a fixed number of turns later: the stage's window. Windows never
// grow from one stage to the next, so whatever a pass needs has an earlier place in this common
// order, and no ranks can wait for each other in a circle, whatever the replica counts.

namespace baton::parallel {
namespace {

/// How many micro-batches all replicas of a stage take in before the first goes back. 1F1B needs
/// one for each rank from here to the end of the pipeline.
int window(const Plan& plan, int stage) {
  if (plan.schedule == Schedule::kGPipe && plan.stages.size() > 1) return plan.micro_batches;
  return plan.ranks() - plan.rank_of(stage, 0);
}

}  // namespace

std::vector<Action> order_passes(const Plan& plan, int stage, int replica) {
  const Stage& own = plan.stages.at(stage);
  // Nobody waits for the first stage's input gradients, so it has nothing to gain by deferring.
  // The others put weight gradients off until they hold as many micro-batches as it does.
  const bool deferred = plan.schedule == Schedule::kDeferred && stage > 0;
  std::vector<Action> passes;
  const auto add = [&](Action::Kind kind, int micro_batch) {
    if (micro_batch >= 0 && micro_batch < plan.micro_batches &&
        micro_batch % own.replicas == replica) {
      passes.push_back({.kind = kind, .blocks = own.blocks.span(), .micro_batch = micro_batch});
    }
  };
  const int own_window = window(plan, stage);
  const int first_window = window(plan, 0);
  for (int turn = 0; turn < plan.micro_batches + first_window; ++turn) {
    add(deferred ? Action::Kind::kBackwardInput : Action::Kind::kBackward, turn - own_window);
    if (deferred) add(Action::Kind::kBackwardWeights, turn - first_window);
    add(Action::Kind::kForward, turn);
  }
  return passes;
}

}  // namespace baton::parallel
