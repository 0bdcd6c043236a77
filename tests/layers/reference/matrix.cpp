#include "tests/layers/reference/matrix.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <thread>

namespace baton::reference {
namespace {

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// A 16-bit floating-point format.
struct Format {
  int fraction_bits;
  int lowest_exponent;

  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }

  double decode(std::uint16_t bits) const {
    const int magnitude = bits & 0x7fff;
    const int binade = std::max((magnitude >> fraction_bits) - 1, 0);
    const int steps = magnitude - (binade << fraction_bits);
    double value = steps * power_of_two(lowest_exponent + binade - fraction_bits);
    if (magnitude >= infinity()) value = magnitude == infinity() ? HUGE_VAL : NAN;
    return bits == magnitude ? value : -value;
  }

  std::uint16_t encode(double value) const {
    if (std::isnan(value)) return 0x7fff;
    const double size = std::min(std::abs(value), 1e39);
    const int exponent = std::max(static_cast<int>(std::bit_cast<std::uint64_t>(size) >> 52) - 1023,
                                  lowest_exponent);
    const auto steps = static_cast<int>(std::rint(size * power_of_two(fraction_bits - exponent)));
    const int magnitude = ((exponent - lowest_exponent) << fraction_bits) + steps;
    return std::min(magnitude, infinity()) | (std::signbit(value) ? 0x8000 : 0);
  }
};

Format format_of(DType type) {
  return type == DType::kBF16 ? Format{7, -126} : Format{10, -14};
}

}  // namespace

double decode(std::uint16_t bits, DType type) {
  return format_of(type).decode(bits);
}

void set(const Tensor& tensor, std::int64_t row, std::int64_t col, double value) {
  if (!tensor) return;
  const std::int64_t at = row * tensor.stride + col;
  if (tensor.type == DType::kF64) {
    tensor.as<double>()[at] = value;
  } else if (tensor.type == DType::kF32) {
    tensor.as<float>()[at] = static_cast<float>(value);
  } else if (tensor.type == DType::kI32) {
    tensor.as<std::int32_t>()[at] = static_cast<std::int32_t>(value);
  } else {
    tensor.as<std::uint16_t>()[at] = format_of(tensor.type).encode(value);
  }
}

void put(const Tensor& tensor, std::int64_t row, std::int64_t col, double value, bool accumulate) {
  set(tensor, row, col, accumulate ? get(tensor, row, col) + value : value);
}

double rounded(double value, DType type) {
  if (type == DType::kF32) return static_cast<float>(value);
  return size_of(type) == 2 ? format_of(type).decode(format_of(type).encode(value)) : value;
}

Matrix::Matrix(const Tensor& tensor, bool transpose)
    : Matrix(transpose ? tensor.cols : tensor.rows, transpose ? tensor.rows : tensor.cols) {
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = 0; c < cols; ++c) {
      (*this)(r, c) = transpose ? get(tensor, c, r) : get(tensor, r, c);
    }
  }
}

void Matrix::store(const Tensor& to, bool accumulate) const {
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = 0; c < cols; ++c) put(to, r, c, (*this)(r, c), accumulate);
  }
}

Matrix times_transposed(const Matrix& a, const Matrix& b) {
  Matrix c(a.rows, b.rows);
  // Products of realistic sizes would take most of the tests' time on one core.
  const bool large = a.rows * b.rows * a.cols > 4'000'000;
  const std::int64_t parts = large ? std::clamp(std::thread::hardware_concurrency(), 1U, 16U) : 1;
  const auto fill = [&](std::int64_t part) {
    for (std::int64_t j = b.rows * part / parts; j < b.rows * (part + 1) / parts; ++j) {
      for (std::int64_t i = 0; i < a.rows; ++i) {
        const double* row = a.values.data() + i * a.cols;
        c(i, j) = std::transform_reduce(row, row + a.cols, b.values.data() + j * b.cols, 0.0);
      }
    }
  };
  std::vector<std::thread> helpers;
  for (std::int64_t part = 1; part < parts; ++part) helpers.emplace_back(fill, part);
  fill(0);
  for (std::thread& helper : helpers) helper.join();
  return c;
}

}  // namespace baton::reference
