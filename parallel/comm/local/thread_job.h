#pragma once

#include "parallel/comm/job.h"

namespace baton::parallel {

/// Runs a job whose ranks are threads. Rank 0 is the calling thread, and a job of one rank starts
/// no other.
void run_threads(const JobOptions& options, const std::function<void(Rank&)>& body);

}  // namespace baton::parallel
