#pragma once

#include "layers/backend/ops.h"

#ifdef __CUDACC__
#define BATON_CELL __device__ __forceinline__
#else
#define BATON_CELL inline
#endif

/// The arithmetic of cells, written once for the CPU and the GPU. Each `compute` does an
/// operation for one sentence. The back end supplies the row, which has:
///
///   Work                  the working type
///   index, units          the sentence, and H
///   each(f)               calls f(j) for every unit j
///   sum(f)                the sum of f(j) over the units
///   sigmoid(x), tanh(x)
///
/// On a GPU a unit always belongs to the same thread, so f(j) may touch only unit j of each gate.
namespace baton::cell_math {

template <typename T, typename Row>
BATON_CELL T* own(const Row& row, const Tensor& tensor) {
  return static_cast<T*>(tensor.data) + row.index * tensor.stride;
}

template <typename Row>
BATON_CELL bool past_length(const op::Cell& cell, const Row& row) {
  const auto* lengths = static_cast<const std::int32_t*>(cell.lengths.data);
  return lengths != nullptr && cell.position >= lengths[row.index];
}

/// Past a sentence's length, c stays as it is and h is zero.
template <typename Row>
BATON_CELL void hold_state(const op::Cell& cell, const Tensor& hidden, const Row& row) {
  using Work = typename Row::Work;
  const float* before = own<float>(row, cell.before);
  float* after = own<float>(row, cell.after);
  Work* h = own<Work>(row, hidden);
  row.each([=](int j) {
    after[j] = before[j];
    h[j] = Work(0.0F);
  });
}

/// Sets gates `first` up to, but without, `end` to zero.
template <typename Row>
BATON_CELL void clear_gates(const op::Cell& cell, int first, int end, const Row& row) {
  using Work = typename Row::Work;
  for (int k = first; k < end; ++k) {
    Work* gate = own<Work>(row, cell.gates) + k * row.units;
    row.each([=](int j) { gate[j] = Work(0.0F); });
  }
}

}  // namespace baton::cell_math
