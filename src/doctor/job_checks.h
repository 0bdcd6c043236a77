#pragma once

#include "parallel/comm/job.h"
#include "src/doctor/diagnosis.h"

namespace baton::doctor {

/// Runs a job. It times the links, and checks that data parallel and pipelined steps give one
/// device's results. Rank 0 adds that to `diagnosis`, together with the checks that other processes
/// have brought in theirs. A job that fails is a failed check.
void check_job(const parallel::JobOptions& job, Diagnosis& diagnosis);

}  // namespace baton::doctor
