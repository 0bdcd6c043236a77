#pragma once

#include <map>
#include <tuple>

#include "parallel/planner/profiling/workload.h"
#include "parallel/planner/search/pass_times.h"
#include "parallel/planner/search/simulator.h"
#include "parallel/runtime/rank_memory.h"

namespace baton::parallel {

/// The memory that plans may take on each device.
struct MemoryBudget {
  std::size_t bytes = 0;
  int sharers = 1;        ///< Up to this many ranks share those bytes, as partitions of a card do.
  std::size_t limit = 0;  ///< For each rank, if it is not zero.

  std::size_t for_each_of(int ranks) const;
};

/// All of a CPU's memory. On a GPU, room is left for the driver, the libraries and the graphs.
std::size_t usable_memory(const DeviceInfo& device);

/// Whether one device can hold the whole model, with the batch cut into this many parts.
bool fits_alone(const Workload& workload, Device& device, int micro_batches, std::size_t memory);

struct Prediction {
  double step_seconds = 0;
  double idle_share = 0;    ///< Of all the ranks' time, in which they do not compute.
  MemoryNeed memory;        ///< Of the fullest rank.
  std::size_t actions = 0;  ///< Of all ranks: the work that the prediction took.
  /// How much longer a step may take once the host is busier than when it was timed.
  double margin_seconds = 0;
};

/// A step's seconds by cause. They add up to it.
struct Breakdown {
  double compute = 0;   ///< Of the busiest rank.
  double idle = 0;      ///< What it would wait for other stages even over perfect links.
  double exchange = 0;  ///< What the real links add.
};

/// Says what plans would do. All that it is given must outlive it.
class Predictor {
 public:
  /// The device, which may be a model, is only asked for sizes.
  Predictor(const Workload& workload, Device& device, const Profile& profile,
            const Topology& topology);

  Prediction predict(const Plan& plan);
  /// The step alone, which asks nothing of the device.
  double step_seconds(const Plan& plan);
  Breakdown break_down(const Plan& plan);

  const Workload& workload() const { return workload_; }
  const Profile& profile() const { return profile_; }
  const Topology& topology() const { return topology_; }

  /// The parts of a prediction, for rough estimates.
  const PassTimes& passes(int micro_batches) { return split(micro_batches).passes; }
  double cut_bytes(int cut, int micro_batches);
  const MemoryNeed& stage_need(BlockRange blocks, int micro_batches);
  /// For a wavefront with this plan's micro-batches, slices, shards and ranks.
  Timing timing_of(const Plan& plan);
  /// The norm and the update of all of a parameter of the model with any shards.
  double update_seconds(const Model& model, ParameterId id);
  /// What each of a rank's transfers adds to `Prediction::margin_seconds`.
  double margin_per_transfer() const;

 private:
  /// The workload, cut into some number of micro-batches.
  struct Split {
    PassTimes passes;
    PassTimes serial_passes;  ///< With one block after another.
    std::vector<Traffic> traffic;
    std::map<int, double> cut_bytes;
    std::map<std::pair<int, ValueId>, double> value_bytes;  ///< By the shards of its model.
    std::map<std::pair<int, int>, MemoryNeed> needs;
  };

  Split& split(int micro_batches);
  double mean_bytes(const PlannedTransfer& transfer, const Program& program, int micro_batches);
  double value_bytes(const PlannedTransfer& transfer, const Program& program, int micro_batches);
  double pass_seconds(const Split& parts, const Model& model, int block, Action::Kind kind,
                      int time_slices) const;
  Durations durations_of(const Program& program, int micro_batches);
  double seconds_of(const Action& action, const Program& program, int rank, int micro_batches);
  MemoryNeed memory_of(const Plan& plan, const Program& program);

  const Workload& workload_;
  Device& device_;
  const Profile& profile_;
  const Topology& topology_;
  Costs operations_;
  std::map<int, Split> splits_;
};

}  // namespace baton::parallel
