#include "src/plan/job_memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "src/base/console.h"

namespace baton::plan {
namespace {

/// For what a run takes beside its plan: the libraries' work spaces and the recorded graphs.
constexpr std::size_t kHeadroom = std::size_t{1} << 30;

/// A rank has a communicator for sends, one for its replicas and one for the norm. Users report up
/// to 1.6 GB for each on NVLink, whose many channels come with large cards.
constexpr std::size_t kMostNcclBytes = std::size_t{3} * 1'600'000'000;
constexpr std::size_t kNcclShareDivisor = 16;

}  // namespace

std::size_t available_memory(const Device& device) {
  const DeviceInfo& info = device.info();
  if (info.kind == DeviceKind::kCpu) return parallel::usable_memory(info);
  const std::size_t within_reach = device.free_bytes() + device.allocated_bytes();
  return std::min(parallel::usable_memory(info),
                  within_reach - std::min(kHeadroom, within_reach / 4));
}

std::size_t without_nccl_buffers(std::size_t bytes) {
  return bytes - std::min(kMostNcclBytes, bytes / kNcclShareDivisor);
}

parallel::MemoryBudget find_memory(parallel::Rank& rank, const std::vector<int>& machines) {
  const DeviceInfo& own = rank.device.info();
  parallel::MemoryBudget budget{SIZE_MAX};
  // Under `srun --gpus-per-task=1` every card has ordinal 0, so only the UUID tells them apart.
  const std::vector<std::string> cards =
      rank.control.all_gather(fmt::format("{} {}", machines[rank.index], own.uuid));
  for (const std::string& card : cards) {
    budget.sharers = std::max(budget.sharers, static_cast<int>(std::ranges::count(cards, card)));
  }
  // Every rank has opened its device by now, so its context counts as taken.
  std::size_t left = available_memory(rank.device);
  if (rank.count > 1 && rank.communicator.name() == "nccl") left = without_nccl_buffers(left);
  for (const std::string& bytes : rank.control.all_gather(std::to_string(left))) {
    budget.bytes = std::min<std::size_t>(budget.bytes, std::stoull(bytes));
  }
  return budget;
}

std::unique_ptr<parallel::Executor> try_executor(parallel::Rank& rank, const Model& model,
                                                 const parallel::Plan& plan,
                                                 const parallel::TrainingOptions& options,
                                                 std::string_view what) {
  std::unique_ptr<parallel::Executor> executor;
  std::string shortage;
  try {
    executor = std::make_unique<parallel::Executor>(rank, model, plan, options);
  } catch (const OutOfMemory& failure) {
    // An executor allocates after its last collective call, so the other ranks are not waiting.
    shortage = fmt::format("rank {}: {}", rank.index, failure.what());
  }
  for (const std::string& reported : rank.control.all_gather(shortage)) {
    if (reported.empty()) continue;
    if (rank.index == 0)
      report::notice(fmt::format("{} is left out, since its trial failed on {}", what, reported));
    return nullptr;
  }
  return executor;
}

}  // namespace baton::plan
