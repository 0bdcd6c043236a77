#pragma once

#include <cstdint>
#include <vector>

#include "layers/backend/step_data.h"
#include "layers/backend/tensor.h"

namespace baton::reference {

/// The value of a bf16 or fp16 number.
double decode(std::uint16_t bits, DType type);

/// An element of a tensor in host memory, of any type. An absent tensor reads as zeros.
inline double get(const Tensor& tensor, std::int64_t row, std::int64_t col) {
  if (!tensor) return 0;
  const std::int64_t at = row * tensor.stride + col;
  if (tensor.type == DType::kF64) return tensor.as<double>()[at];
  if (tensor.type == DType::kF32) return tensor.as<float>()[at];
  if (tensor.type == DType::kI32) return tensor.as<std::int32_t>()[at];
  return decode(tensor.as<std::uint16_t>()[at], tensor.type);
}

/// Rounds to the tensor's type, ties to even. Does nothing to an absent tensor.
void set(const Tensor& tensor, std::int64_t row, std::int64_t col, double value);
/// `set`, on top of the old value if `accumulate`.
void put(const Tensor& tensor, std::int64_t row, std::int64_t col, double value, bool accumulate);

inline std::int32_t get_int(const Tensor& vector, std::int64_t index) {
  return vector.as<std::int32_t>()[index];
}

/// What `value` becomes when it is stored as `type`.
double rounded(double value, DType type);

inline double mask(const Dropout& dropout, std::int64_t row, std::int64_t col) {
  return dropout.row(static_cast<std::int32_t>(row))(static_cast<std::uint32_t>(col));
}

/// A float64 matrix that owns its elements.
struct Matrix {
  Matrix(std::int64_t row_count, std::int64_t col_count)
      : rows(row_count), cols(col_count), values(row_count * col_count) {}
  explicit Matrix(const Tensor& tensor, bool transpose = false);

  double& operator()(std::int64_t row, std::int64_t col) { return values[row * cols + col]; }
  double operator()(std::int64_t row, std::int64_t col) const { return values[row * cols + col]; }
  Tensor view() { return Tensor::dense(values.data(), DType::kF64, rows, cols); }
  void store(const Tensor& to, bool accumulate = false) const;

  std::int64_t rows;
  std::int64_t cols;
  std::vector<double> values;
};

/// a b^T.
Matrix times_transposed(const Matrix& a, const Matrix& b);

}  // namespace baton::reference
