#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "layers/backend/ops.h"

namespace baton {

using ParameterId = int;

/// A matrix of weights. On a device it has `padded_rows`, and the extra rows are always zero.
struct ParameterSpec {
  std::string name;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t padded_rows = 0;
  random::Distribution distribution = random::Distribution::kConstant;
  float scale = 0;

  /// An embedding table. Its gradient holds only the rows that the global batch touches, in the
  /// order of `BatchPacker::table_rows`. One that is tied to the softmax is an ordinary matrix.
  bool table = false;
  std::int64_t trainable_rows = 0;  ///< For a table: later rows are never touched.
  std::vector<bool> frozen;         ///< Nor are these, in a table that is partly pretrained.

  bool trains(std::int64_t row) const {
    return row < trainable_rows && (row >= std::ssize(frozen) || !frozen[row]);
  }

  /// A shard of a matrix has that matrix's name, and holds its rows from `first_row` on.
  std::int64_t first_row = 0;
  std::int64_t whole_rows = 0;  ///< Of that matrix. Zero unless this is a shard.

  std::int64_t size() const { return rows * cols; }
  std::int64_t padded_size() const { return padded_rows * cols; }

  /// Draws the initial values of elements `first` to `first + to.size()`, which lie within
  /// `size()`. They depend on the seed, the name and the index alone.
  op::Draw initial_values(std::uint64_t seed, const Tensor& to, std::int64_t first = 0) const;
};

/// Where the blocks find parameters, by ParameterId. Those that a rank does not hold are absent.
struct ParameterViews {
  std::vector<Tensor> weights;    ///< Working type, [padded_rows, cols].
  std::vector<Tensor> gradients;  ///< fp32, likewise; [table_rows.size(), cols] for a table.
  /// Cleared before each update. The first pass to reach a gradient overwrites it, and later ones
  /// add to it, so gradients are never zeroed.
  std::vector<bool> gradient_started;
};

/// A parameter, or its optimiser state, in host memory and without padding.
struct HostTensor {
  std::string name;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::vector<float> values;
};

}  // namespace baton
