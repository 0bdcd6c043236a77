#pragma once

#include "parallel/executor.h"
#include "src/train/inputs.h"
#include "src/train/supervisor.h"

namespace baton::train {

/// Trains from `progress` to the last step, or until a signal, and returns the step it reached.
/// Every rank runs it. `supervisor` is null on all but rank 0.
std::int64_t run_loop(parallel::Rank& rank, parallel::Executor& executor, const Inputs& inputs,
                      const store::Progress& progress, Supervisor* supervisor);

}  // namespace baton::train
