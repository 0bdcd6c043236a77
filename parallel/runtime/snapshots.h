#pragma once

#include <vector>

#include "parallel/runtime/parameter_store.h"

namespace baton::parallel {

/// Throws std::invalid_argument unless each tensor has a parameter's name and shape.
void validate(const std::vector<HostTensor>& tensors, const Model& model);

/// Moves parameters and optimiser state between the ranks' devices and whole tensors on a host.
class SnapshotMover {
 public:
  /// `store` is null on a rank beyond the plan.
  SnapshotMover(Rank& rank, const Model& model, const Program& program, ParameterStore* store,
                Stream& stream)
      : rank_(rank), model_(model), program_(program), store_(store), stream_(stream) {}

  /// All parameters, whole and in the model's order, on rank 0, and nothing on the others. They
  /// travel one at a time, and only the pieces that rank 0 lacks. Every rank of the job calls it.
  std::vector<HostTensor> gather(Kept which) const;

  /// All parameters where they lie on rank 0's device, as [rows, cols] by ParameterId. None on
  /// other ranks, or if rank 0 lacks a piece.
  std::vector<Tensor> resident(Kept which) const;

  /// Takes this rank's pieces of valid tensors.
  void load(Kept which, const std::vector<HostTensor>& tensors) const;

 private:
  HostTensor gather(Kept which, int bucket, const Bucket::Member& member) const;

  Rank& rank_;
  const Model& model_;
  const Program& program_;
  ParameterStore* store_;
  Stream& stream_;
};

}  // namespace baton::parallel
