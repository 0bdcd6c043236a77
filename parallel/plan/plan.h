#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "layers/model/model.h"
#include "parallel/plan/block_set.h"

namespace baton::parallel {

enum class Strategy : std::uint8_t { kSingle, kData, kPipeline, kHybrid };

enum class Schedule : std::uint8_t {
  kGPipe,     ///< Every forward pass, then every backward pass.
  k1F1B,      ///< One forward, one backward, once the pipeline is full.
  kDeferred,  ///< 1F1B, with weight gradients moved into the idle slots.
};

struct Stage {
  BlockSet blocks;  ///< Of the model with the plan's softmax shards.
  int replicas = 1;

  bool operator==(const Stage&) const = default;
};

/// The milliseconds that a wavefront's passes are expected to take. They decide only their order.
struct Timing {
  /// By block: forward, backward to the inputs and to the weights, for all slices of a micro-batch.
  std::vector<std::array<double, 3>> passes;
  double latency = 0;   ///< Of any transfer.
  double sequence = 0;  ///< On top of that, for all of a layer's output.
  bool duplex = true;   ///< A rank can send while it receives.

  bool operator==(const Timing&) const = default;
};

/// How an update is spread over devices. A plan changes the speed, and never the result.
///
/// Ranks are numbered through the stages. Micro-batch m runs on replica m % replicas of each stage.
struct Plan {
  std::vector<Stage> stages;
  int micro_batches = 1;  ///< Of the global batch. A multiple of every stage's replicas.
  Schedule schedule = Schedule::k1F1B;

  bool half_exchange = false;   ///< Gradients are summed across replicas in 16 bits.
  bool sharded_update = false;  ///< Each replica updates, and keeps optimiser state for, its share.
  std::size_t bucket_bytes = std::size_t{32} << 20;  ///< Of fp32 gradients, for one exchange.

  int time_slices = 1;
  int softmax_shards = 1;
  Timing timing;  ///< Without passes, the blocks' arithmetic stands in for it.
  /// In a wavefront, a sequence that a block reads goes on with the block's output to the stages
  /// that read both. That takes load off the link of the stage that wrote it.
  bool relay = false;

  /// A chain's stages are consecutive ranges of blocks, which take whole sequences from one stage
  /// to the next. Every other plan is a wavefront, whose blocks run one by one as their inputs
  /// come.
  bool is_wavefront() const;
  /// By block.
  std::vector<int> stages_of_blocks() const;
  int ranks() const;
  Strategy strategy() const;
  /// The rank that runs a micro-batch in a stage. Micro-batch 0 gives the stage's first rank.
  int rank_of(int stage, int micro_batch) const;
  bool operator==(const Plan&) const = default;
};

/// "single", "data", "pipeline" or "hybrid".
const char* name_of(Strategy strategy);
/// "gpipe", "1f1b" or "deferred".
const char* name_of(Schedule schedule);

/// Bounds on a plan, far beyond any real one, which keep a mistyped number from using up memory.
inline constexpr int kMaxRanks = 4096;
inline constexpr int kMaxMicroBatches = 65536;  ///< Also times the slices.
inline constexpr int kMaxTimeSlices = 256;
inline constexpr int kMaxSoftmaxShards = 64;

/// Throws std::invalid_argument, saying what is wrong, unless the plan fits the model.
void validate(const Plan& plan, const Model& model);

/// A plan of this kind for exactly `ranks` devices, balanced by the arithmetic of each block at
/// this batch size. Zero `micro_batches` picks a number; others are rounded up to fit the replicas.
///
/// kSingle uses one device, however many there are. Too few devices give the nearest kind: a hybrid
/// of two is a pipeline. Throws std::invalid_argument if a pipeline has more ranks than blocks.
Plan balanced_plan(const Model& model, const BatchLimits& batch, Strategy strategy, int ranks,
                   int micro_batches, Schedule schedule);

/// A chain's stages, with slices of time and with the softmax's shards dealt out from the last.
Plan with_slices_and_shards(Plan chain, const Model& model, int time_slices, int softmax_shards);

/// The text of plan.json, and back. Stages name their blocks. Reading validates the plan, and
/// throws std::invalid_argument with what is wrong.
std::string to_json(const Plan& plan, const Model& model);
Plan plan_from_json(std::string_view text, const Model& model);
/// One line for the log.
std::string describe(const Plan& plan, const Model& model);

}  // namespace baton::parallel
