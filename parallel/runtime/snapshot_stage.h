#pragma once

#include <thread>
#include <vector>

#include "parallel/runtime/executor.h"

namespace baton::parallel {

/// Takes snapshots off a GPU at the speed of its bus. They land in pinned memory, and another
/// thread then spends the far longer time that it takes to fill fresh ordinary memory.
class SnapshotStage {
 public:
  /// Tensors on the device, by ParameterId, and the list that they go to.
  struct Part {
    std::vector<HostTensor> Snapshot::*list = nullptr;
    std::vector<Tensor> tensors;
  };

  SnapshotStage(const Model& model, Device& device, Stream& stream)
      : model_(model), device_(device), stream_(stream) {}

  /// Whether a snapshot is small enough to have that much memory pinned for good.
  static bool takes(const std::vector<Part>& parts);

  /// Adds the parts to `rest`. The device has finished with them when it returns.
  PendingSnapshot start(Snapshot rest, std::vector<Part> parts);

 private:
  void unpack(const std::vector<Part>& parts, Snapshot& snapshot) const;

  const Model& model_;
  Device& device_;
  Stream& stream_;
  Buffer pinned_;
  std::size_t pinned_bytes_ = 0;
  std::jthread unpacker_;  // Last, so that it ends before the memory goes.
};

}  // namespace baton::parallel
