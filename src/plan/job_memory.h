#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "parallel/comm/communicator.h"
#include "parallel/planner/search/predictor.h"
#include "parallel/runtime/executor.h"

namespace baton::plan {

/// What plans may take of a device now: `parallel::usable_memory`, less what other processes hold.
std::size_t available_memory(const Device& device);

/// What is left of a card's memory once NCCL's communicators have their buffers. An estimate.
std::size_t without_nccl_buffers(std::size_t bytes);

/// What the tightest device of a job has left once NCCL has its buffers, and how many ranks share
/// one device's memory. `machines` is by rank. Every rank calls it.
parallel::MemoryBudget find_memory(parallel::Rank& rank, const std::vector<int>& machines);

/// An executor for a trial. If any rank runs out of memory, all get null, and a notice says that
/// `what` is left out. Every rank calls it.
std::unique_ptr<parallel::Executor> try_executor(parallel::Rank& rank, const Model& model,
                                                 const parallel::Plan& plan,
                                                 const parallel::TrainingOptions& options,
                                                 std::string_view what);

}  // namespace baton::plan
