#pragma once

#include "parallel/runtime/executor.h"
#include "src/inputs/inputs.h"
#include "src/train/run_monitor.h"

namespace baton::train {

/// Trains from `progress` until it is done, and returns --num_train_steps even if that was early.
/// After a signal it returns the step it reached. Every rank runs it. `monitor` is null on all
/// but rank 0.
std::int64_t run_loop(parallel::Rank& rank, parallel::Executor& executor, const Inputs& inputs,
                      const store::Progress& progress, RunMonitor* monitor);

}  // namespace baton::train
