#pragma once

#include <cstdint>

#include "layers/backend/step_data.h"
#include "layers/backend/tensor.h"

namespace baton::cpu {

/// The start of a row, or null if the tensor is absent.
template <typename T = float>
inline T* row_of(const Tensor& tensor, std::int64_t row) {
  return tensor ? tensor.as<T>() + row * tensor.stride : nullptr;
}

inline std::int32_t* ints_of(const Tensor& vector) {
  return vector.as<std::int32_t>();
}

/// to = addend + mask(from). A null `from` or `addend` counts as zeros, and either may be `to`.
void combine(float* to, std::int64_t cols, const float* addend, const float* from = nullptr,
             RowMask mask = {});

}  // namespace baton::cpu
