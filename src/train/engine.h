#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "parallel/executor.h"
#include "src/settings/settings.h"
#include "src/store/checkpoint.h"

namespace baton::train {

/// One rank's executor, set up as the settings ask. All ranks make it, and call it, together.
class Engine {
 public:
  /// Refuses ranks that differ in `facts`, their precision or their plan. Throws OutOfMemory, with
  /// advice, if the worst batch within the limits does not fit.
  Engine(parallel::Rank& rank, const settings::Settings& settings, const Model& model,
         const BatchLimits& limits, settings::Facts facts);

  DType precision() const { return precision_; }
  const parallel::Plan& plan() const { return plan_; }
  parallel::Executor& executor() { return *executor_; }

  /// Says which device and plan run, and on what global batch.
  void report() const;

  /// Gives every rank rank 0's `start`, loads its tensors, and returns its progress. At step 0 the
  /// tensors are pretrained tables, whose trainable rows keep their initial values.
  store::Progress start_from(store::Checkpoint start);

 private:
  void keep_trainable_rows(parallel::Snapshot& pretrained);

  parallel::Rank& rank_;
  const settings::Settings& settings_;
  const Model& model_;
  DType precision_;
  parallel::Plan plan_;
  std::unique_ptr<parallel::Executor> executor_;
};

}  // namespace baton::train
