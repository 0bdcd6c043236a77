#include "parallel/plan/data_flow.h"

#include <algorithm>

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

constexpr const char* kOutOfOrder = "the blocks are out of order";
constexpr const char* kNotArrived = "the gradients have not arrived";

bool reads_in_slices(const Block& block, ValueId id) {
  return std::ranges::count(block.sliced_reads(), id) > 0;
}

}  // namespace

DataFlow::Wiring::Wiring(const Model& whole, const Program& program, int own_rank)
    : model(whole.with_softmax_shards(program.softmax_shards)),
      blocks(program.ranks[own_rank].blocks),
      rank(own_rank),
      slices(program.time_slices),
      producers(model.parts().values.size(), kNone),
      readers(producers.size()) {
  for (int b = 0; b < model.block_count(); ++b) {
    for (const ValueId id : model.block(b).writes()) producers[id] = b;
    if (!blocks.contains(b)) continue;
    for (const ValueId id : model.block(b).reads()) readers[id].push_back(b);
  }
}

DataFlow::DataFlow(const Wiring& wiring)
    : wiring_(wiring),
      blocks_(wiring.model.block_count()),
      pieces_(wiring.producers.size() * wiring.slices),
      unfinished_(static_cast<int>(wiring.blocks.list().size())) {}

Interval DataFlow::slices_of(int slice) const {
  return slice == kNone ? Interval{0, wiring_.slices} : Interval{slice, slice + 1};
}

template <typename Visit>
void DataFlow::for_pieces(const PlannedTransfer& transfer, const Visit& visit) {
  const Interval slices = slices_of(transfer.slice);
  for (const ValueId id : transfer.values) {
    for (std::int64_t s = slices.begin; s < slices.end; ++s) visit(piece(id, s));
  }
}

const char* DataFlow::expect(const PlannedTransfer& transfer) {
  if (transfer.slice < kNone || transfer.slice >= wiring_.slices) return "there is no such slice";
  for (const ValueId id : transfer.values) {
    if (!wiring_.model.parts().values.at(id).is_sequence() && transfer.slice != kNone) {
      return "only a sequence has slices";
    }
  }
  const bool receives = transfer.received_by(wiring_.rank);
  unfinished_ += receives && transfer.summed ? 2 : 1;
  for_pieces(transfer, [&](Piece& one) {
    if (transfer.kind == TransferKind::kValues) {
      ++(receives ? one.received : one.sent);
      if (!receives) ++one.sending;
    } else if (receives) {
      --one.sent;
      ++one.owed;
      if (!transfer.summed) ++one.overwriting;
    } else {
      --one.received;
    }
  });
  return nullptr;
}

const char* DataFlow::balanced() const {
  for (const Piece& one : pieces_) {
    if (one.sent != 0 || one.received != 0) return "a value and its gradient do not both travel";
    if (one.overwriting > 1) return "one gradient would overwrite another";
  }
  return nullptr;
}

bool DataFlow::has_value(ValueId id, Interval slices) const {
  const int producer = wiring_.producers[id];
  if (producer == kNone) return true;
  if (wiring_.blocks.contains(producer)) return blocks_[producer].forward >= slices.end;
  for (std::int64_t s = slices.begin; s < slices.end; ++s) {
    if (!piece(id, s).arrived) return false;
  }
  return true;
}

const char* DataFlow::has_gradient(ValueId id, Interval slices) const {
  for (std::int64_t s = slices.begin; s < slices.end; ++s) {
    if (piece(id, s).owed > 0) return kNotArrived;
    if (piece(id, s).sending > 0) return "the values are still being sent";
  }
  for (const int reader : wiring_.readers[id]) {
    const bool sliced = reads_in_slices(wiring_.model.block(reader), id);
    if (blocks_[reader].input < wiring_.slices - (sliced ? slices.begin : 0)) return kOutOfOrder;
  }
  return nullptr;
}

const char* DataFlow::forward(int b, int slice) {
  const Block& block = wiring_.model.block(b);
  const Interval slices = slices_of(slice);
  if ((slice != kNone) != (wiring_.slices > 1 && block.runs_in_slices())) {
    return "the block does not run in such slices";
  }
  for (const ValueId id : block.reads()) {
    if (!has_value(id, reads_in_slices(block, id) ? slices : slices_of(kNone))) {
      return "the values have not arrived";
    }
  }
  if (blocks_[b].forward != slices.begin || slices.end > wiring_.slices) return kOutOfOrder;
  blocks_[b].forward = static_cast<int>(slices.end);
  return nullptr;
}

const char* DataFlow::backward_input(int b, int slice) {
  const Block& block = wiring_.model.block(b);
  const Interval slices = slices_of(slice);
  if ((slice != kNone) != (wiring_.slices > 1 && block.runs_in_slices())) {
    return "the block does not run in such slices";
  }
  if (blocks_[b].forward < wiring_.slices) return "the forward pass is missing";
  if (blocks_[b].input != wiring_.slices - slices.end || slices.begin < 0) return kOutOfOrder;
  for (const ValueId id : block.writes()) {
    const bool sequence = wiring_.model.parts().values[id].is_sequence();
    if (const char* problem = has_gradient(id, sequence ? slices : slices_of(kNone)))
      return problem;
  }
  for (const ValueId id : block.reads()) {
    for (int s = 0; s < wiring_.slices; ++s) {
      if (piece(id, s).overwriting > 0) return kNotArrived;
    }
  }
  blocks_[b].input += static_cast<int>(slices.size());
  return nullptr;
}

const char* DataFlow::backward_weights(int b) {
  if (blocks_[b].input < wiring_.slices || blocks_[b].weights) return kOutOfOrder;
  blocks_[b].weights = true;
  --unfinished_;
  return nullptr;
}

const char* DataFlow::pass(const Action& action) {
  const int count = action.blocks.end - action.blocks.begin;
  if (count < 1) return "there are no blocks";
  for (int turn = 0; turn < count; ++turn) {
    const bool forth = action.kind == Kind::kForward;
    const int b = forth ? action.blocks.begin + turn : action.blocks.end - 1 - turn;
    if (!wiring_.blocks.contains(b)) return "the blocks lie outside the stage";
    const char* problem = forth ? forward(b, action.slice) : nullptr;
    if (action.kind == Kind::kBackward || action.kind == Kind::kBackwardInput) {
      problem = backward_input(b, action.slice);
    }
    if (problem == nullptr &&
        (action.kind == Kind::kBackward || action.kind == Kind::kBackwardWeights)) {
      problem = backward_weights(b);
    }
    if (problem != nullptr) return problem;
  }
  return nullptr;
}

const char* DataFlow::start(const PlannedTransfer& transfer) const {
  const bool values = transfer.kind == TransferKind::kValues;
  const bool receives = transfer.received_by(wiring_.rank);
  if (values && receives) return nullptr;
  const Interval slices = slices_of(transfer.slice);
  for (const ValueId id : transfer.values) {
    if (!has_value(id, slices) || (!values && !receives && has_gradient(id, slices) != nullptr)) {
      return "the data is not ready";
    }
  }
  return nullptr;
}

void DataFlow::finish(const PlannedTransfer& transfer) {
  --unfinished_;
  const bool receives = transfer.received_by(wiring_.rank);
  for_pieces(transfer, [&](Piece& one) {
    if (transfer.kind == TransferKind::kValues) {
      one.arrived = one.arrived || receives;
      if (!receives) --one.sending;
    } else if (receives && !transfer.summed) {
      --one.owed;
      --one.overwriting;
    }
  });
}

const char* DataFlow::add_gradients(const PlannedTransfer& transfer) {
  --unfinished_;
  const char* problem = nullptr;
  for_pieces(transfer, [&](Piece& one) {
    --one.owed;
    if (one.overwriting > 0) problem = kNotArrived;
  });
  return problem;
}

}  // namespace baton::parallel
