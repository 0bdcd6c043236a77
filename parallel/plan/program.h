#pragma once

#include <string>
#include <vector>

#include "parallel/plan/buckets.h"
#include "parallel/plan/costs.h"
#include "parallel/plan/plan.h"

namespace baton::parallel {

enum class TransferKind : std::uint8_t {
  kValues,     ///< Values of a micro-batch go to a rank that reads them.
  kGradients,  ///< Their gradients come back.
  kReduce,     ///< A bucket's gradients are summed: an all-reduce, or if sharded a reduce-scatter.
  kNorm,       ///< The squares of the gradients are summed over all ranks.
  kGather,     ///< The updated shares of a bucket's working weights go to all its holders.
};

/// One exchange between ranks. Each of them starts it once, and waits for it once.
struct PlannedTransfer {
  TransferKind kind = TransferKind::kNorm;
  std::vector<int> ranks;  ///< The sender and then the receiver, or a collective's group.
  /// The block that has written the values. In a chain it is the last before the cut, and the
  /// values of earlier blocks travel with its own. So do those that a wavefront relays.
  int producer = kNone;
  int micro_batch = kNone;
  int bucket = kNone;
  std::vector<ValueId> values;
  int slice = kNone;  ///< The slice of time whose rows travel, unless all do.
  /// Gradients that other readers contribute to as well. They arrive apart, and are then added.
  bool summed = false;

  /// Whether it goes from one rank to another.
  bool crosses_cut() const {
    return kind == TransferKind::kValues || kind == TransferKind::kGradients;
  }
  bool received_by(int rank) const { return crosses_cut() && ranks.back() == rank; }
};

/// One thing that a rank does. Fields that do not apply are kNone, or empty.
struct Action {
  enum class Kind : std::uint8_t {
    kForward,
    kBackward,  ///< Both of the next two.
    kBackwardInput,
    kBackwardWeights,
    kPack,    ///< Makes a bucket's gradients ready to travel.
    kUnpack,  ///< Widens their 16-bit sum.
    kNorm,    ///< Sums the squares of the gradients that this rank answers for.
    kUpdate,  ///< Clips, or skips after an overflow, and runs the optimiser.
    kStart,   ///< Starts a transfer, which then runs beside the actions that follow.
    kWait,
    kAddGradients,  ///< Those that a `summed` transfer has brought.
  };

  Kind kind = Kind::kForward;
  BlockRange blocks;
  int micro_batch = kNone;
  int slot = kNone;  ///< The memory that holds the micro-batch.
  int bucket = kNone;
  int transfer = kNone;
  int slice = kNone;  ///< The slice of time that a pass of one block covers, unless it covers all.

  bool computes() const { return kind != Kind::kStart && kind != Kind::kWait; }
};

/// One rank's part in an update.
struct RankProgram {
  BlockSet blocks;
  std::vector<int> micro_batches;  ///< Ascending.
  int slots = 0;                   ///< The most micro-batches that are in memory at once.
  std::vector<Action> actions;
};

/// A plan, spelt out. It is plain data that holds for any device and any batch.
struct Program {
  std::vector<Bucket> buckets;
  std::vector<PlannedTransfer> transfers;  ///< Every rank starts its own in this order.
  std::vector<RankProgram> ranks;
  int time_slices = 1;
  int softmax_shards = 1;  ///< Blocks, values and parameters are those of the model with so many.
  bool wavefront = false;

  /// From an action's or a transfer's `slice`.
  TimeSlice time_slice(int slice) const {
    return slice == kNone ? TimeSlice{} : TimeSlice{slice, time_slices};
  }
  /// Whether the norm is summed over the ranks. If not, each has all gradients and finds it alone.
  bool shares_norm() const;
};

/// The costs are of the model without shards. They decide only the order of the transfers, how
/// early those start, and the order of a wavefront's passes if it has no timing. All ranks must use
/// the same. Throws std::invalid_argument if the plan does not fit the model.
Program compile(const Plan& plan, const Model& model, const Costs& costs);

/// What the sizes of transfers depend on.
struct Traffic {
  BatchShape shape;
  DType work = DType::kF32;
  std::vector<std::int64_t> touched_rows;  ///< By ParameterId. Read for tables only.
};

/// The size of the tensors that each of a transfer's ranks hands to the communicator.
std::size_t bytes_of(const PlannedTransfer& transfer, const Program& program, const Model& model,
                     const Traffic& traffic);

/// Such as "forward 0-3 of micro-batch 2 in slot 1", where 0-3 are the first and last block.
std::string describe(const Action& action, const Program& program);
/// Every rank's actions, one on each line.
std::string describe(const Program& program);

}  // namespace baton::parallel
