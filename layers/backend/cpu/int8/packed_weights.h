#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

#include "layers/backend/cpu/gemm/int8_sums.h"
#include "layers/backend/ops.h"

namespace baton::cpu::int8 {

/// An int8 copy of a matrix of weights [outputs, depth], laid out for the kernels.
class PackedWeights {
 public:
  /// The depth must be a multiple of `segment`.
  PackedWeights(const Tensor& weights, std::int64_t segment);

  /// Whether the product is `a b^T`, where `b` is whole segments of the weights that were packed.
  bool serves(const op::Gemm& product) const;
  /// Computes such a product. The result depends on neither the kernel nor the threads, and a row
  /// of it does not depend on the other rows.
  void multiply(const Kernel& kernel, const op::Gemm& product) const;

 private:
  struct Activations;

  const std::int8_t* tiles_of(std::int64_t block, std::int64_t segment) const;
  void multiply_block(const Kernel& kernel, const Activations& a, std::int64_t first_segment,
                      std::int64_t block, const Tensor& c, bool accumulate) const;

  Tensor original_;
  std::int64_t segment_;
  std::int64_t steps_;  // Tiles along one segment, which is padded with zeros.
  std::int64_t blocks_;
  std::unique_ptr<std::byte, decltype(&std::free)> tiles_;  // [blocks, segments, steps, 2]
  std::vector<float> scales_;                               // [blocks, kBlockSide]
};

}  // namespace baton::cpu::int8
