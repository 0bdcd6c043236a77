#include "parallel/plan/plan.h"

#include <fmt/core.h>

#include <stdexcept>

namespace baton::parallel {
namespace {

void validate_blocks(const Plan& plan, const Model& model) {
  int next = 0;
  for (std::size_t s = 0; s < plan.stages.size(); ++s) {
    const BlockRange blocks = plan.stages[s].blocks;
    if (blocks.end <= blocks.begin) {
      throw std::invalid_argument(fmt::format("stage {} of the plan has no blocks", s));
    }
    if (blocks.begin != next) {
      throw std::invalid_argument(
          fmt::format("stage {} of the plan starts at block {}, but block {} comes next", s,
                      blocks.begin, next));
    }
    next = blocks.end;
  }
  if (next != model.block_count()) {
    throw std::invalid_argument(fmt::format(
        "the plan's stages hold {} blocks, but the model has {}{}", next, model.block_count(),
        next < model.block_count() ? ": the next is " + model.block(next).name() : ""));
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
  std::string text = model.block(stage.blocks.begin).name();
  if (stage.blocks.end - stage.blocks.begin > 1) {
    text += " to " + model.block(stage.blocks.end - 1).name();
  }
  return stage.replicas > 1 ? fmt::format("{} x{}", text, stage.replicas) : text;
}

}  // namespace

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
  if (plan.micro_batches < 1 || plan.micro_batches > kMaxMicroBatches) {
    throw std::invalid_argument(fmt::format("the plan has {} micro-batches; it needs from 1 to {}",
                                            plan.micro_batches, kMaxMicroBatches));
  }
  if (plan.bucket_bytes == 0) throw std::invalid_argument("the plan's bucket_bytes is zero");
  validate_blocks(plan, model);
  validate_replicas(plan);
}

std::string describe(const Plan& plan, const Model& model) {
  std::string text =
      fmt::format("{} on {}, {}", name_of(plan.strategy()), count_of(plan.ranks(), "rank", "ranks"),
                  count_of(plan.micro_batches, "micro-batch", "micro-batches"));
  if (plan.half_exchange) text += ", 16-bit exchange";
  if (plan.sharded_update) text += ", sharded update";
  if (plan.stages.size() > 1) {
    text += fmt::format(", {} schedule:", name_of(plan.schedule));
    for (const Stage& stage : plan.stages) text += fmt::format(" [{}]", describe(stage, model));
  }
  return text;
}

}  // namespace baton::parallel
