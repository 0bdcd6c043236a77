#pragma once

#include <memory>
#include <vector>

#include "parallel/comm/job.h"

namespace baton::parallel {

/// The device of a rank, which is one of `local_count` on its machine.
std::unique_ptr<Device> make_rank_device(const JobOptions& options, const Placement& place,
                                         int local_count);

/// The devices of all ranks of a job in one process.
std::vector<std::unique_ptr<Device>> make_thread_devices(const JobOptions& options);

}  // namespace baton::parallel
