#pragma once

#include "layers/backend/cpu/gemm/multipliers.h"

namespace baton::testing {

/// The kernel for AMX on a matrix unit made in software, so that any machine can test it.
cpu::Method soft_tiles();

}  // namespace baton::testing
