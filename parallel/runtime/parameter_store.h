#pragma once

#include <functional>
#include <vector>

#include "layers/model/batch_packer.h"
#include "parallel/plan/program.h"
#include "parallel/runtime/executor.h"

namespace baton::parallel {

/// What one rank trains, and how. All of it outlives the objects that are given it.
struct Assignment {
  const Model& model;  ///< With the program's shards.
  const Program& program;
  const TrainingOptions& options;
  const BatchPacker& packer;
  int rank = 0;

  const RankProgram& own() const { return program.ranks[rank]; }
  BatchShape largest_shape() const { return packer.largest_shape(options.limits); }
};

/// The tensors that are kept for each parameter from one update to the next.
enum class Kept : std::uint8_t { kMaster, kFirstMoment, kSecondMoment, kAverage };

/// The elements of a parameter that lie in a holder's share of its bucket. They may be none.
Interval share_of(const Bucket& bucket, const Bucket::Member& member, const Model& model, int rank);

/// One rank's weights, gradients and optimiser state, in flat buffers, and the work on them.
class ParameterStore {
 public:
  /// Lays everything out in `memory`, without touching it.
  ParameterStore(const Assignment& assignment, Arena& memory);

  /// Sets the seed's initial weights, and clears the rest.
  void initialize(Stream& stream);
  /// `fill` writes all of a parameter into the fp32 tensor that it is given.
  void set_weights(int bucket, const Bucket::Member& member, Stream& stream,
                   const std::function<void(const Tensor&)>& fill);
  /// The elements that `share_of` names, as one row.
  Tensor kept(Kept which, int bucket, const Bucket::Member& member) const;
  TrainState* state() const { return state_; }

  /// Begins an update on a batch of this shape, which has been packed at `block`.
  void begin(const BatchShape& shape, void* block);
  ParameterViews& views() { return views_; }

  /// The actions of these names.
  void pack(int bucket, Stream& stream) const;
  void unpack(int bucket, Stream& stream) const;
  void sum_squares(Stream& stream) const;
  void update(Stream& stream) const;

  /// What a collective works on. Only the touched rows of a table's gradient have to travel.
  Tensor tensor_of(const PlannedTransfer& transfer) const;

 private:
  /// A bucket's tensors. All are one row, but for a table's gradients.
  struct Held {
    Tensor weights;
    Tensor gradient;  // A table's is [rows, cols], for the most rows that a batch can touch.
    Tensor packed;    // The gradient in 16 bits.
    Tensor master;    // This and those below cover the share only.
    Tensor first_moment;
    Tensor second_moment;
    Tensor average;
  };

  /// Elements that one operation updates: neighbouring buckets, a share, or a table.
  struct Run {
    int bucket = 0;  // The first.
    std::int64_t size = 0;
    bool counted = false;  // In this rank's part of the norm.
  };

  const Bucket& bucket_at(int index) const { return assignment_.program.buckets[index]; }
  void lay_out(Arena& memory);
  void find_runs();
  Tensor in_use(int bucket, const Tensor& gradient) const;
  Tensor own_part(int bucket, const Tensor& gradient) const;
  op::Update update_of(const Run& run) const;

  Assignment assignment_;
  DType work_;
  std::vector<int> order_;  // The buckets that this rank holds, as they lie in memory.
  std::vector<Held> held_;  // By bucket.
  std::vector<Run> runs_;
  Tensor everything_;
  Tensor squares_;  // fp64 [1, 1]
  TrainState* state_ = nullptr;

  ParameterViews views_;
  const StepInputs* step_ = nullptr;
  std::vector<Tensor> table_rows_;  // By bucket, for the present shape.
};

}  // namespace baton::parallel
