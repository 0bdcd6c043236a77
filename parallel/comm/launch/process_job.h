#pragma once

#include "parallel/comm/launch/environment.h"

namespace baton::parallel {

/// Runs this process's rank of a job. Without `joined`, it becomes rank 0 and starts the others.
void run_processes(const JobOptions& options, const std::optional<Launch>& joined,
                   const std::function<void(Rank&)>& body);

}  // namespace baton::parallel
