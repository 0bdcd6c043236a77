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
      runner_(assignment.model, device, stream, assignment.options.precision,
              overlap && !assignment.program.wavefront),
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
    case Action::Kind::kAddGradients:
      return add_gradients(action);
    default:
      return run_pass(action);
  }
}

std::vector<Tensor> Interpreter::tensors_of(const Action& start) {
  const PlannedTransfer& transfer = assignment_.program.transfers[start.transfer];
  if (!transfer.crosses_cut()) return {store_.tensor_of(transfer)};
  Frame& frame = frame_of(start.slot, transfer.micro_batch);
  const bool receives = transfer.received_by(assignment_.rank);
  const TimeSlice slice = assignment_.program.time_slice(transfer.slice);
  std::vector<Tensor>& by_id =
      transfer.kind == TransferKind::kValues ? frame.values : frame.gradients;
  std::vector<Tensor> tensors;
  if (receives && transfer.summed) {
    tensors = slots_[start.slot].arrivals[start.transfer] = take_arrivals(transfer, frame);
  } else {
    for (const ValueId id : transfer.values) {
      if (receives && !by_id[id]) by_id[id] = take_value(id, frame);
      if (!by_id[id]) {
        throw std::logic_error("the blocks left nothing to send for " +
                               assignment_.model.parts().values[id].name);
      }
      tensors.push_back(slice.whole() ? by_id[id] : slice.of(by_id[id], shape_.sentences));
    }
  }
  if (tensors.front().rows == 0) tensors.clear();
  return tensors;
}

std::vector<Tensor> Interpreter::take_arrivals(const PlannedTransfer& transfer,
                                               const Frame& frame) const {
  const TimeSlice slice = assignment_.program.time_slice(transfer.slice);
  std::vector<Tensor> tensors;
  for (const ValueId id : transfer.values) {
    const Tensor like =
        slice.whole() ? frame.values[id] : slice.of(frame.values[id], shape_.sentences);
    tensors.push_back(frame.arena->take(like.type, like.rows, like.cols));
  }
  return tensors;
}

void Interpreter::add_gradients(const Action& action) {
  const PlannedTransfer& transfer = assignment_.program.transfers[action.transfer];
  Slot& slot = slots_.at(action.slot);
  const std::vector<Tensor>& arrivals = slot.arrivals.at(action.transfer);
  for (std::size_t v = 0; v < arrivals.size(); ++v) {
    runner_.add_gradient(transfer.values[v], arrivals[v],
                         assignment_.program.time_slice(transfer.slice), store_.views(),
                         slot.frame);
  }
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
    own.arrivals.clear();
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
  if (action.slice != kNone) {
    const TimeSlice slice = assignment_.program.time_slice(action.slice);
    return action.kind == Action::Kind::kForward
               ? runner_.forward(action.blocks.begin, slice, store_.views(), frame)
               : runner_.backward_input(action.blocks.begin, slice, store_.views(), frame);
  }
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
