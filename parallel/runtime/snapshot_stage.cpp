#include "parallel/runtime/snapshot_stage.h"

#include <utility>

namespace baton::parallel {
namespace {

constexpr std::size_t kMaxPinnedBytes = std::size_t{1} << 30;

std::size_t bytes_of(const std::vector<SnapshotStage::Part>& parts) {
  std::size_t bytes = 0;
  for (const SnapshotStage::Part& part : parts) {
    for (const Tensor& tensor : part.tensors) bytes += tensor.bytes();
  }
  return bytes;
}

}  // namespace

bool SnapshotStage::takes(const std::vector<Part>& parts) {
  const std::size_t bytes = bytes_of(parts);
  return bytes > 0 && bytes <= kMaxPinnedBytes;
}

PendingSnapshot SnapshotStage::start(Snapshot rest, std::vector<Part> parts) {
  if (unpacker_.joinable()) unpacker_.join();
  if (const std::size_t bytes = bytes_of(parts); bytes > pinned_bytes_) {
    pinned_ = device_.allocate_host(bytes);
    pinned_bytes_ = bytes;
  }
  std::byte* next = pinned_.get();
  for (const Part& part : parts) {
    for (const Tensor& tensor : part.tensors) {
      stream_.copy_bytes(tensor.data, next, tensor.bytes());
      next += tensor.bytes();
    }
  }
  stream_.synchronize();

  const auto snapshot = std::make_shared<Snapshot>(std::move(rest));
  std::promise<void> filled;
  PendingSnapshot pending{snapshot, filled.get_future().share()};
  unpacker_ = std::jthread(
      [this, snapshot, parts = std::move(parts), filled = std::move(filled)]() mutable {
        try {
          unpack(parts, *snapshot);
          filled.set_value();
        } catch (...) {
          filled.set_exception(std::current_exception());
        }
      });
  return pending;
}

void SnapshotStage::unpack(const std::vector<Part>& parts, Snapshot& snapshot) const {
  const auto* next = reinterpret_cast<const float*>(pinned_.get());
  for (const Part& part : parts) {
    for (const ParameterSpec& spec : model_.parameters()) {
      (snapshot.*part.list)
          .push_back({spec.name, spec.rows, spec.cols, {next, next + spec.size()}});
      next += spec.size();
    }
  }
}

}  // namespace baton::parallel
