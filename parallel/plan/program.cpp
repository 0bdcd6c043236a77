#include "parallel/plan/program.h"

#include <fmt/format.h>

#include <algorithm>

namespace baton::parallel {
namespace {

std::string slice_of(int slice) {
  return slice == kNone ? "" : fmt::format(", slice {}", slice);
}

std::string describe(const PlannedTransfer& transfer, const Program& program) {
  const std::string origin =
      program.wavefront ? fmt::format(" of block {}{}", transfer.producer, slice_of(transfer.slice))
                        : "";
  std::string ranks;
  for (const int rank : transfer.ranks) {
    if (!ranks.empty()) ranks += transfer.crosses_cut() ? " to " : ", ";
    ranks += std::to_string(rank);
  }
  switch (transfer.kind) {
    case TransferKind::kValues:
      return fmt::format("values{} of micro-batch {} ({})", origin, transfer.micro_batch, ranks);
    case TransferKind::kGradients:
      return fmt::format("gradients{} of micro-batch {} ({})", origin, transfer.micro_batch, ranks);
    case TransferKind::kReduce:
      return fmt::format("sum of bucket {} ({})", transfer.bucket, ranks);
    case TransferKind::kNorm:
      return fmt::format("sum of the norm ({})", ranks);
    case TransferKind::kGather:
      return fmt::format("weights of bucket {} ({})", transfer.bucket, ranks);
  }
  return "unknown";
}

std::string describe_pass(const char* pass, const Action& action) {
  return fmt::format("{} {}-{}{} of micro-batch {} in slot {}", pass, action.blocks.begin,
                     action.blocks.end - 1, slice_of(action.slice), action.micro_batch,
                     action.slot);
}

std::size_t value_bytes(const PlannedTransfer& transfer, TimeSlice slice, const Model& model,
                        const Traffic& traffic) {
  Arena arena = Arena::measuring();
  std::size_t bytes = 0;
  for (const ValueId id : transfer.values) {
    const Tensor value = model.parts().values[id].take(arena, traffic.shape, traffic.work);
    bytes += (slice.whole() ? value : slice.of(value, traffic.shape.sentences)).bytes();
  }
  return bytes;
}

std::size_t gradient_bytes(const Bucket& bucket, const Model& model, const Traffic& traffic) {
  const std::int64_t elements = bucket.table == kNoId ? bucket.size
                                                      : traffic.touched_rows.at(bucket.table) *
                                                            model.parameters()[bucket.table].cols;
  return elements * size_of(bucket.exchange_type(traffic.work));
}

}  // namespace

bool Program::shares_norm() const {
  return std::any_of(buckets.begin(), buckets.end(), [&](const Bucket& bucket) {
    return bucket.sharded || bucket.holders.size() < ranks.size();
  });
}

std::size_t bytes_of(const PlannedTransfer& transfer, const Program& program, const Model& model,
                     const Traffic& traffic) {
  const Model& split = model.with_softmax_shards(program.softmax_shards);
  if (transfer.crosses_cut()) {
    return value_bytes(transfer, program.time_slice(transfer.slice), split, traffic);
  }
  if (transfer.kind == TransferKind::kNorm) return sizeof(double);
  const Bucket& bucket = program.buckets.at(transfer.bucket);
  if (transfer.kind == TransferKind::kGather) return bucket.size * size_of(traffic.work);
  return gradient_bytes(bucket, split, traffic);
}

std::string describe(const Action& action, const Program& program) {
  switch (action.kind) {
    case Action::Kind::kForward:
      return describe_pass("forward", action);
    case Action::Kind::kBackward:
      return describe_pass("backward", action);
    case Action::Kind::kBackwardInput:
      return describe_pass("backward-input", action);
    case Action::Kind::kBackwardWeights:
      return describe_pass("backward-weights", action);
    case Action::Kind::kPack:
      return fmt::format("pack bucket {}", action.bucket);
    case Action::Kind::kUnpack:
      return fmt::format("unpack bucket {}", action.bucket);
    case Action::Kind::kNorm:
      return "norm";
    case Action::Kind::kUpdate:
      return "update";
    case Action::Kind::kStart:
      return "start " + describe(program.transfers.at(action.transfer), program) +
             (action.slot == kNone ? "" : fmt::format(" in slot {}", action.slot));
    case Action::Kind::kAddGradients:
      return "add " + describe(program.transfers.at(action.transfer), program);
    case Action::Kind::kWait:
      return "wait for " + describe(program.transfers.at(action.transfer), program);
  }
  return "unknown";
}

std::string describe(const Program& program) {
  std::string text;
  for (std::size_t rank = 0; rank < program.ranks.size(); ++rank) {
    text += fmt::format("rank {}\n", rank);
    for (const Action& action : program.ranks[rank].actions) {
      text += fmt::format("  {}\n", describe(action, program));
    }
  }
  return text;
}

}  // namespace baton::parallel
