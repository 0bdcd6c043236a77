#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace baton {

/// f64 exists for the reference back end of the tests; real devices refuse it.
enum class DType : std::uint8_t { kF32, kBF16, kF16, kF64, kI32 };

constexpr std::size_t size_of(DType type) {
  if (type == DType::kBF16 || type == DType::kF16) return 2;
  return type == DType::kF64 ? 8 : 4;
}

const char* name_of(DType type);

/// The type of sums, cell states, gradients of weights and master weights, when activations and
/// working weights have the type `work`.
constexpr DType accumulator_of(DType work) {
  return work == DType::kF64 ? DType::kF64 : DType::kF32;
}

template <typename T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// A view of a row-major matrix in a device's memory. It owns nothing.
///
/// A vector is one row. A sequence `[time, batch, units]` is `time * batch` rows, time-major.
/// A default tensor is absent, which is how an operation's optional arguments are left out.
struct Tensor {
  void* data = nullptr;
  DType type = DType::kF32;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t stride = 0;  ///< Elements from one row to the next. Zero repeats one row.

  static Tensor dense(void* data, DType type, std::int64_t rows, std::int64_t cols) {
    return {data, type, rows, cols, cols};
  }

  explicit operator bool() const { return data != nullptr; }
  std::int64_t size() const { return rows * cols; }
  std::size_t bytes() const { return static_cast<std::size_t>(size()) * size_of(type); }
  bool contiguous() const { return rows <= 1 || stride == cols; }

  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }

  /// Slices check their bounds. A slice of an absent tensor is absent.
  Tensor slice_rows(std::int64_t first, std::int64_t count) const;
  Tensor slice_cols(std::int64_t first, std::int64_t count) const;
  Tensor last_cols(std::int64_t count) const { return slice_cols(cols - count, count); }
  /// The rows of time step `t` in a sequence of `batch` sentences.
  Tensor at_time(std::int64_t t, std::int64_t batch) const { return slice_rows(t * batch, batch); }
  /// The same contiguous elements in another shape.
  Tensor reshape(std::int64_t new_rows, std::int64_t new_cols) const;
  Tensor flat() const { return reshape(1, size()); }
  /// This one row, `count` times over.
  Tensor repeat_row(std::int64_t count) const;

  /// Such as "bf16[128, 512]", for messages.
  std::string describe() const;
};

}  // namespace baton
