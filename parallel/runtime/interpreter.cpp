#include "parallel/runtime/interpreter.h"

#include <algorithm>

namespace baton::parallel {

// The driver deals the branches of all partitions' graphs round one card's hardware queues. With
// more than two ranks they collide: an urgent branch waits behind another rank's late one.
bool overlaps_passes(const DeviceInfo& device, int ranks) {
  return device.asynchronous && (!device.partition || ranks <= 2);
}

Interpreter::Interpreter(const Assignment& assignment, Device& device, Stream& stream, bool overlap,
                         ParameterStore& store, void* block, const std::vector<Arena>& slots)
    : assignment_(assignment),
      stream_(stream),
      runner_(assignment.model, device, stream, assignment.options.precision, overlap),
      store_(store),
      block_(block) {
  for (const Arena& arena : slots) slots_.push_back({arena});
}

void Interpreter::begin(const BatchShape& shape) {
  shape_ = shape;
  store_.begin(shape, block_);
  for (Slot& slot : slots_) slot.micro_batch = kNone;
}

void Interpreter::compute(const Action& action) {
  switch (action.kind) {
    case Action::Kind::kPack:
      return store_.pack(action.bucket, stream_);
    case Action::Kind::kUnpack:
      return store_.unpack(action.bucket, stream_);
    case Action::Kind::kNorm:
      return store_.sum_squares(stream_);
    case Action::Kind::kUpdate:
      return store_.update(stream_);
    default:
      return run_pass(action);
  }
}

std::vector<Tensor> Interpreter::tensors_of(const Action& start) {
  const PlannedTransfer& transfer = assignment_.program.transfers[start.transfer];
  if (!transfer.crosses_cut()) return {store_.tensor_of(transfer)};
  Frame& frame = frame_of(start.slot, transfer.micro_batch);
  std::vector<Tensor>& by_id =
      transfer.kind == TransferKind::kValues ? frame.values : frame.gradients;
  std::vector<Tensor> tensors;
  for (const ValueId id : assignment_.model.live_values(transfer.cut)) {
    if (transfer.received_by(assignment_.rank)) by_id[id] = take_value(id, frame);
    if (!by_id[id]) {
      throw std::logic_error("the blocks left nothing to send for " +
                             assignment_.model.parts().values[id].name);
    }
    tensors.push_back(by_id[id]);
  }
  return tensors;
}

std::size_t Interpreter::slot_bytes() const {
  std::size_t most = 0;
  for (const Slot& slot : slots_) most = std::max(most, slot.arena.used());
  return most;
}

/// A slot starts afresh when it is first named with another micro-batch.
Frame& Interpreter::frame_of(int slot, int micro_batch) {
  Slot& own = slots_.at(slot);
  if (own.micro_batch != micro_batch) {
    own.micro_batch = micro_batch;
    own.arena.rewind();
    own.frame = assignment_.model.make_frame(assignment_.packer.view(shape_, block_, micro_batch),
                                             own.arena, true, store_.state());
  }
  return own.frame;
}

Tensor Interpreter::take_value(ValueId id, const Frame& frame) const {
  return assignment_.model.parts().values[id].take(*frame.arena, shape_,
                                                   assignment_.options.precision);
}

void Interpreter::run_pass(const Action& action) {
  Frame& frame = frame_of(action.slot, action.micro_batch);
  switch (action.kind) {
    case Action::Kind::kForward:
      return runner_.forward(action.blocks, store_.views(), frame);
    case Action::Kind::kBackward:
      return runner_.backward(action.blocks, store_.views(), frame);
    case Action::Kind::kBackwardInput:
      return runner_.backward_input(action.blocks, store_.views(), frame);
    case Action::Kind::kBackwardWeights:
      return runner_.backward_weights(action.blocks, store_.views(), frame);
    default:
      throw std::logic_error("a transfer is not compute");
  }
}

}  // namespace baton::parallel
