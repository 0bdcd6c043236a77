#pragma once

#include <memory>
#include <vector>

#include "parallel/planner/profiling/workload.h"
#include "parallel/runtime/interpreter.h"
#include "parallel/runtime/rank_memory.h"

namespace baton::parallel {

/// What a stage of these blocks needs with one micro-batch in memory, from a dry run.
MemoryNeed stage_memory(const Workload& workload, Device& device, BlockRange blocks,
                        int micro_batches, int time_slices = 1);

/// A micro-batch's way through these blocks and back, one pass of one block or slice at a time.
std::vector<Action> passes_one_by_one(const Model& model, BlockRange blocks, int time_slices);

/// Cuts the model into as few ranges as fit in `memory` one at a time. There are none if some block
/// does not fit alone.
std::vector<BlockRange> ranges_that_fit(const Workload& workload, Device& device,
                                        std::size_t memory, int micro_batches, int time_slices = 1);

/// A stage on its own, which runs actions on one micro-batch the way that the executor does:
/// through the interpreter, and from graphs where there are any. Zeros arrive at its cuts.
class StageBenchmark {
 public:
  /// `ranks` is how many devices do so at once.
  StageBenchmark(const Workload& workload, Device& device, Stream& stream, BlockRange blocks,
                 int micro_batches, int ranks = 1, int time_slices = 1);
  ~StageBenchmark();
  StageBenchmark(const StageBenchmark&) = delete;
  StageBenchmark& operator=(const StageBenchmark&) = delete;

  /// Brings a batch to the device, and returns how long that has held the stream.
  double feed(const SampleBatch& batch);
  /// Runs these actions once on the batch last fed, and returns the seconds of each. Passes need
  /// only their kind, their blocks and their slice.
  std::vector<double> learn(std::vector<Action> actions);
  /// Queues them again.
  void play();
  /// The median seconds of each, over this many further runs.
  std::vector<double> time(int rounds);

  /// Of all that the stage holds.
  UpdateSize update_size() const;

 private:
  using Marks = std::vector<std::unique_ptr<Event>>;

  std::vector<Tensor> begin();
  Marks make_marks() const;
  void run(const Marks& marks);

  const Workload& workload_;
  Device& device_;
  Stream& stream_;
  int micro_batches_;
  Program program_;
  BatchPacker packer_;
  Assignment assignment_;
  MemoryNeed need_;
  Buffer buffer_;
  Buffer staging_;
  Arena memory_;
  ParameterStore store_;
  void* block_;
  Interpreter interpreter_;

  BatchShape shape_;
  std::vector<Action> actions_;
  std::vector<std::unique_ptr<Graph>> graphs_;
};

/// The middle value, or the mean of the middle two.
double median(std::vector<double> values);

}  // namespace baton::parallel
