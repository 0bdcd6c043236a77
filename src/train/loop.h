#pragma once

#include "parallel/executor.h"
#include "src/train/inputs.h"
#include "src/train/supervisor.h"

namespace baton::train {

/// Trains from `progress` until it is done, and returns --num_train_steps even if that was early.
/// After a signal it returns the step it reached. Every rank runs it. `supervisor` is null on all
/// but rank 0.
std::int64_t run_loop(parallel::Rank& rank, parallel::Executor& executor, const Inputs& inputs,
                      const store::Progress& progress, Supervisor* supervisor);

}  // namespace baton::train
