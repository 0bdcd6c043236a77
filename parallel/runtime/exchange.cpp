#include "parallel/runtime/exchange.h"

#include <algorithm>
#include <set>
#include <utility>

namespace baton::parallel {

void connect(Communicator& communicator, const Program& program) {
  std::set<Group> groups;
  std::set<std::pair<int, int>> pairs;
  for (const PlannedTransfer& transfer : program.transfers) {
    if (transfer.crosses_cut()) {
      pairs.insert(std::minmax(transfer.ranks.front(), transfer.ranks.back()));
    } else {
      groups.insert(transfer.ranks);
    }
  }
  communicator.connect({groups.begin(), groups.end()}, {pairs.begin(), pairs.end()});
}

Exchange::Exchange(const Assignment& assignment, Communicator& communicator, Stream& stream)
    : assignment_(assignment),
      communicator_(communicator),
      stream_(stream),
      tickets_(assignment.program.transfers.size()) {}

Exchange::~Exchange() {
  const auto running = [](const std::optional<Ticket>& ticket) { return ticket.has_value(); };
  if (std::any_of(tickets_.begin(), tickets_.end(), running)) communicator_.abandon();
}

void Exchange::perform(const Action& action, std::span<const Tensor> tensors) {
  std::optional<Ticket>& ticket = tickets_[action.transfer];
  if (action.kind == Action::Kind::kStart) {
    ticket = start(assignment_.program.transfers[action.transfer], tensors);
  } else if (ticket) {
    communicator_.wait(*ticket, stream_);
    ticket.reset();
  }
}

std::uint64_t Exchange::take_bytes() {
  return std::exchange(bytes_, 0);
}

std::optional<Ticket> Exchange::start(const PlannedTransfer& transfer,
                                      std::span<const Tensor> tensors) {
  if (tensors.empty()) return std::nullopt;
  if (transfer.kind == TransferKind::kReduce) {
    return start_sum(assignment_.program.buckets[transfer.bucket], tensors.front());
  }
  if (transfer.received_by(assignment_.rank)) {
    return communicator_.receive(tensors, transfer.ranks.front(), stream_);
  }
  for (const Tensor& tensor : tensors) bytes_ += tensor.bytes();
  if (transfer.crosses_cut()) return communicator_.send(tensors, transfer.ranks.back(), stream_);
  if (transfer.kind == TransferKind::kGather) {
    return communicator_.all_gather(tensors.front(), transfer.ranks, stream_);
  }
  return communicator_.all_reduce(tensors.front(), transfer.ranks, stream_);
}

std::optional<Ticket> Exchange::start_sum(const Bucket& bucket, Tensor gradient) {
  if (bucket.table != kNoId) {
    // All ranks know the touched rows and keep them in the same order. The rest are zero.
    gradient = gradient.slice_rows(0, assignment_.packer.touched_rows(bucket.table));
    if (gradient.rows == 0) return std::nullopt;
  }
  bytes_ += gradient.bytes();
  return bucket.sharded ? communicator_.reduce_scatter(gradient, bucket.holders, stream_)
                        : communicator_.all_reduce(gradient, bucket.holders, stream_);
}

}  // namespace baton::parallel
