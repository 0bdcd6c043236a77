#pragma once

#include <cstdint>

#include "layers/backend/tensor.h"

/// Conversions between fp32 and the two 16-bit types.
namespace baton::cpu {

void widen(const std::uint16_t* from, DType type, float* to, std::int64_t count);

/// Rounds to the nearest, ties to even. What is too large becomes infinite, and NaN stays NaN.
void narrow(const float* from, std::uint16_t* to, DType type, std::int64_t count);

}  // namespace baton::cpu
