#pragma once

#include <vector>

#include "parallel/runtime/parameter_store.h"

namespace baton::parallel {

/// The device memory that a rank needs for the worst batch within its limits.
struct MemoryNeed {
  std::size_t parameters = 0;  ///< Weights, gradients and optimiser state.
  std::size_t batch = 0;       ///< The packed words.
  std::size_t slot = 0;        ///< The activations of one micro-batch.
  int slots = 0;

  std::size_t total() const { return parameters + batch + slot * slots; }
};

/// From a dry run of the rank's actions. It allocates and runs nothing on the device.
MemoryNeed measure_memory(const Assignment& assignment, Device& device);

/// Allocates `need.total()`, or throws OutOfMemory with what the need is made of and what to
/// change.
Buffer allocate_memory(const MemoryNeed& need, Device& device);

}  // namespace baton::parallel
