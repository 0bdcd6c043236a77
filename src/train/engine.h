#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "parallel/comm/solo.h"
#include "parallel/runtime/executor.h"
#include "src/plan/decision.h"
#include "src/settings/settings.h"
#include "src/store/checkpoint.h"

namespace baton::train {

/// One rank's executor, set up as the settings ask. All ranks make it, and call it, together.
class Engine {
 public:
  /// Chooses the plan for a run of `steps` updates on batches like these. Refuses ranks that differ
  /// in `facts`, their precision or what they ask of the plan. Throws OutOfMemory, with advice, if
  /// the worst batch within the limits does not fit.
  Engine(parallel::Rank& rank, const settings::Settings& settings, const Model& model,
         const BatchLimits& limits, settings::Facts facts,
         std::span<const parallel::SampleBatch> batches, std::int64_t steps);

  /// When the plan needs one device, rank 0 goes on as a job of its own. The others are released,
  /// and must make no further call.
  bool released() const { return !executor_; }
  /// This rank, in the job that trains.
  parallel::Rank& rank() { return rank_; }

  const parallel::TrainingOptions& options() const { return options_; }
  DType precision() const { return options_.precision; }
  const plan::Decision& decision() const { return decision_; }
  const parallel::Plan& plan() const { return decision_.plan; }
  parallel::Executor& executor() { return *executor_; }

  /// Says which device and plan run, why, and on what global batch.
  void report() const;

  /// Gives every rank rank 0's `start`, loads its tensors, and returns its progress. At step 0 the
  /// tensors are pretrained tables, whose trainable rows keep their initial values.
  store::Progress start_from(store::Checkpoint start);

 private:
  void keep_trainable_rows(parallel::Snapshot& pretrained);

  const settings::Settings& settings_;
  const Model& model_;
  parallel::TrainingOptions options_;
  plan::Decision decision_;
  parallel::Solo solo_;
  parallel::Rank& rank_;
  std::unique_ptr<parallel::Executor> executor_;
};

}  // namespace baton::train
