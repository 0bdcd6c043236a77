#include "parallel/plan/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace baton::parallel {
namespace {

void require_count(int count, const char* what, int most) {
  if (count >= 1 && count <= most) return;
  throw std::invalid_argument(
      fmt::format("the plan has {} {}; it needs from 1 to {}", count, what, most));
}

void validate_blocks(const Plan& plan, const Model& model) {
  std::vector<int> holders(model.block_count());
  for (std::size_t s = 0; s < plan.stages.size(); ++s) {
    const BlockSet& blocks = plan.stages[s].blocks;
    if (blocks.empty()) {
      throw std::invalid_argument(fmt::format("stage {} of the plan has no blocks", s));
    }
    if (blocks.span().begin < 0 || blocks.span().end > model.block_count()) {
      throw std::invalid_argument(fmt::format(
          "stage {} of the plan has blocks beyond the model's {}", s, model.block_count()));
    }
    for (const int b : blocks.list()) ++holders[b];
  }
  for (int b = 0; b < model.block_count(); ++b) {
    if (holders[b] == 1) continue;
    throw std::invalid_argument(fmt::format("{} stage of the plan has the block \"{}\"",
                                            holders[b] == 0 ? "no" : "more than one",
                                            model.block(b).name()));
  }
}

void validate_timing(const Timing& timing, const Model& model) {
  constexpr double kMostMilliseconds = 1e9;
  const auto usable = [](double time) { return time >= 0 && time <= kMostMilliseconds; };
  bool sound = usable(timing.latency) && usable(timing.sequence) &&
               (timing.passes.empty() || std::ssize(timing.passes) == model.block_count());
  for (const auto& passes : timing.passes) sound = sound && std::ranges::all_of(passes, usable);
  if (!sound) {
    throw std::invalid_argument(
        "the plan's timing needs times from 0 to 1e9 ms, for each block and for the links");
  }
}

void validate_replicas(const Plan& plan) {
  for (std::size_t s = 0; s < plan.stages.size(); ++s) {
    const int replicas = plan.stages[s].replicas;
    if (replicas < 1 || replicas > kMaxRanks) {
      throw std::invalid_argument(fmt::format(
          "stage {} of the plan has {} replicas; it needs from 1 to {}", s, replicas, kMaxRanks));
    }
    if (plan.micro_batches % replicas != 0) {
      throw std::invalid_argument(fmt::format(
          "the plan's {} micro-batches do not divide among the {} replicas of stage {}: "
          "micro_batches must be a multiple of every stage's replicas",
          plan.micro_batches, replicas, s));
    }
  }
}

std::string count_of(int count, const char* one, const char* many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string describe(const Stage& stage, const Model& model) {
  const std::string text = describe(stage.blocks, model);
  return stage.replicas > 1 ? fmt::format("{} x{}", text, stage.replicas) : text;
}

}  // namespace

bool Plan::is_wavefront() const {
  int next = 0;
  for (const Stage& stage : stages) {
    if (!stage.blocks.is_range() || stage.blocks.span().begin != next) return true;
    next = stage.blocks.span().end;
  }
  return time_slices > 1 || softmax_shards > 1 || !timing.passes.empty();
}

std::vector<int> Plan::stages_of_blocks() const {
  std::vector<int> found;
  for (int s = 0; s < std::ssize(stages); ++s) {
    found.resize(std::max<std::size_t>(found.size(), stages[s].blocks.span().end));
    for (const int b : stages[s].blocks.list()) found[b] = s;
  }
  return found;
}

int Plan::ranks() const {
  int count = 0;
  for (const Stage& stage : stages) count += stage.replicas;
  return count;
}

Strategy Plan::strategy() const {
  const bool replicated = ranks() > static_cast<int>(stages.size());
  if (stages.size() > 1) return replicated ? Strategy::kHybrid : Strategy::kPipeline;
  return replicated ? Strategy::kData : Strategy::kSingle;
}

int Plan::rank_of(int stage, int micro_batch) const {
  int first = 0;
  for (int s = 0; s < stage; ++s) first += stages[s].replicas;
  return first + micro_batch % stages.at(stage).replicas;
}

const char* name_of(Strategy strategy) {
  switch (strategy) {
    case Strategy::kSingle:
      return "single";
    case Strategy::kData:
      return "data";
    case Strategy::kPipeline:
      return "pipeline";
    case Strategy::kHybrid:
      return "hybrid";
  }
  return "unknown";
}

const char* name_of(Schedule schedule) {
  switch (schedule) {
    case Schedule::kGPipe:
      return "gpipe";
    case Schedule::k1F1B:
      return "1f1b";
    case Schedule::kDeferred:
      return "deferred";
  }
  return "unknown";
}

void validate(const Plan& plan, const Model& model) {
  if (plan.stages.empty()) throw std::invalid_argument("the plan has no stages");
  require_count(plan.micro_batches, "micro-batches", kMaxMicroBatches);
  require_count(plan.time_slices, "time slices", kMaxTimeSlices);
  require_count(plan.micro_batches * plan.time_slices, "slices in all its micro-batches",
                kMaxMicroBatches);
  require_count(plan.softmax_shards, "softmax shards", kMaxSoftmaxShards);
  if (plan.bucket_bytes == 0) throw std::invalid_argument("the plan's bucket_bytes is zero");
  const Model& split = model.with_softmax_shards(plan.softmax_shards);
  validate_blocks(plan, split);
  validate_timing(plan.timing, split);
  validate_replicas(plan);
}

Plan with_slices_and_shards(Plan chain, const Model& model, int time_slices, int softmax_shards) {
  const std::vector<int> stage_of = chain.stages_of_blocks();
  const std::vector<BlockOrigin>& origins =
      model.with_softmax_shards(softmax_shards).parts().origins;
  const int stages = static_cast<int>(chain.stages.size());
  std::vector<std::vector<int>> blocks(stages);
  for (int b = 0, shard = 0; b < std::ssize(origins); ++b) {
    const bool is_shard = b + 1 < std::ssize(origins) && origins[b + 1].block == origins[b].block;
    blocks[is_shard ? stages - 1 - shard % stages : stage_of[origins[b].block]].push_back(b);
    shard = is_shard ? shard + 1 : 0;
  }
  for (int s = 0; s < stages; ++s) chain.stages[s].blocks = BlockSet::of(blocks[s]);
  chain.time_slices = time_slices;
  chain.softmax_shards = softmax_shards;
  return chain;
}

std::string describe(const Plan& plan, const Model& model) {
  std::string text =
      fmt::format("{} on {}, {}", name_of(plan.strategy()), count_of(plan.ranks(), "rank", "ranks"),
                  count_of(plan.micro_batches, "micro-batch", "micro-batches"));
  if (plan.time_slices > 1) text += fmt::format(", {} time slices", plan.time_slices);
  if (plan.softmax_shards > 1) text += fmt::format(", {} softmax shards", plan.softmax_shards);
  if (plan.relay) text += ", relaying";
  if (plan.half_exchange) text += ", 16-bit exchange";
  if (plan.sharded_update) text += ", sharded update";
  if (plan.stages.size() > 1) {
    text += fmt::format(", {} schedule:", name_of(plan.schedule));
    const Model& split = model.with_softmax_shards(plan.softmax_shards);
    for (const Stage& stage : plan.stages) text += fmt::format(" [{}]", describe(stage, split));
  }
  return text;
}

}  // namespace baton::parallel
