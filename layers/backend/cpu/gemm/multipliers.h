#pragma once

#include <string_view>
#include <vector>

#include "layers/backend/cpu/gemm/int8_sums.h"
#include "layers/backend/cpu/gemm/view.h"
#include "layers/backend/ops.h"

namespace baton::cpu {

/// The most rows in a block: a multiple of every kernel's height.
inline constexpr std::int64_t kMostBlockRows = 384;
/// What one thread needs for its packed operands.
inline constexpr std::int64_t kScratchFloats = 1 << 18;

/// A way to multiply one block of a product. The order in which it adds an element's terms depends
/// on the depth alone, so no result depends on where the blocks are cut.
struct Method {
  void (*multiply)(const View& a, const View& b, Patch c, float* scratch) = nullptr;
  /// It is fastest on blocks whose sides are multiples of these.
  std::int64_t rows = 0;
  std::int64_t cols = 0;

  explicit operator bool() const { return multiply != nullptr; }
};

/// Baton's own methods for one instruction set. Any may be absent. oneDNN takes the other shapes.
struct Multiplier {
  std::string_view name;
  Method dots;        ///< For a few rows times transposed weights.
  Method vectors;     ///< For a batch of rows times weights, and for gradients of weights.
  Method tiles;       ///< For large products, on a matrix unit.
  int8::Kernel int8;  ///< For packed weights. Without it, they are multiplied in fp32.
};

/// Those that this processor can run, fastest first.
const std::vector<Multiplier>& multipliers();

/// A null or empty name gives the fastest. Throws if this processor has none of that name.
const Multiplier& multiplier_named(const char* wanted);
/// The one that the variable BATON_CPU_KERNELS names.
const Multiplier& chosen_multiplier();

/// Shares a product that is not empty among the threads, block by block. `dots` takes only a
/// transposed `b` with a plain `a`.
void multiply(const Method& method, const op::Gemm& product);

}  // namespace baton::cpu
