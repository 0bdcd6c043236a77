#pragma once

#include <map>
#include <vector>

#include "layers/model/runner.h"
#include "parallel/runtime/parameter_store.h"

namespace baton::parallel {

/// Whether each of a plan's `ranks` runs independent passes side by side.
bool overlaps_passes(const DeviceInfo& device, int ranks);

/// Turns one rank's actions into operations on a stream, and finds the tensors of its transfers.
///
/// What it does depends on the shape of the batch alone, and it never reads device memory. So the
/// same calls can be run, captured, or only measured.
class Interpreter {
 public:
  /// Batches are packed at `block`. There is an arena for each of the program's slots.
  Interpreter(const Assignment& assignment, Device& device, Stream& stream, bool overlap,
              ParameterStore& store, void* block, const std::vector<Arena>& slots);

  /// Begins an update. Then each action but the waits goes, in order, to one of the next two.
  void begin(const BatchShape& shape);
  void compute(const Action& action);
  /// What a start sends, or the room into which it receives. An empty slice of time has nothing.
  std::vector<Tensor> tensors_of(const Action& start);

  /// The most that a slot holds at present.
  std::size_t slot_bytes() const;

 private:
  struct Slot {
    Arena arena;
    int micro_batch = kNone;
    Frame frame;
    std::map<int, std::vector<Tensor>> arrivals;  // By transfer: gradients that are to be added.
  };

  Frame& frame_of(int slot, int micro_batch);
  Tensor take_value(ValueId id, const Frame& frame) const;
  std::vector<Tensor> take_arrivals(const PlannedTransfer& transfer, const Frame& frame) const;
  void add_gradients(const Action& action);
  void run_pass(const Action& action);

  Assignment assignment_;
  Stream& stream_;
  Runner runner_;
  ParameterStore& store_;
  void* block_;
  std::vector<Slot> slots_;
  BatchShape shape_;
};

}  // namespace baton::parallel
