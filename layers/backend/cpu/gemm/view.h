#pragma once

#include <algorithm>
#include <cstdint>

#include "layers/backend/tensor.h"

namespace baton::cpu {

/// The numbers in a line of the cache.
inline constexpr std::int64_t kLineFloats = 16;

/// An operand of a product, or a part of one. If transposed, it lies in memory column by column.
struct View {
  const float* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t stride = 0;
  bool transposed = false;

  const float* at(std::int64_t row, std::int64_t col) const {
    return data + (transposed ? col * stride + row : row * stride + col);
  }
  /// It stops at the edges, and is empty if it starts past them.
  View part(std::int64_t row, std::int64_t col, std::int64_t height, std::int64_t width) const {
    if (row >= rows || col >= cols) return {};
    return {at(row, col), std::min(height, rows - row), std::min(width, cols - col), stride,
            transposed};
  }
  /// In memory it is `runs` pieces of `run_length` numbers each.
  std::int64_t runs() const { return transposed ? cols : rows; }
  std::int64_t run_length() const { return transposed ? rows : cols; }
};

/// Calls `body(row, col)` for each corner of a grid over a view, in the order of its memory.
template <typename Body>
void for_corners(const View& view, std::int64_t height, std::int64_t width, const Body& body) {
  const std::int64_t across = view.transposed ? width : height;
  const std::int64_t along = view.transposed ? height : width;
  for (std::int64_t run = 0; run < view.runs(); run += across) {
    for (std::int64_t first = 0; first < view.run_length(); first += along) {
      body(view.transposed ? first : run, view.transposed ? run : first);
    }
  }
}

/// The result of a product, or a part of it.
struct Patch {
  float* data = nullptr;
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::int64_t stride = 0;
  bool accumulate = false;

  /// It stops at the edges.
  Patch part(std::int64_t row, std::int64_t col, std::int64_t height, std::int64_t width) const {
    return {data + row * stride + col, std::min(height, rows - row), std::min(width, cols - col),
            stride, accumulate};
  }
  View view() const { return {data, rows, cols, stride}; }
};

/// Brings a view into the second-level cache, a line at a time, while a kernel computes.
class Prefetcher {
 public:
  explicit Prefetcher(const View& view)
      : run_(view.data), runs_(view.runs()), length_(view.run_length()), stride_(view.stride) {}

  bool finished() const { return runs_ == 0; }
  std::int64_t lines() const { return runs_ * ceil_div(length_, kLineFloats); }

  void step() {
    if (finished()) return;
    __builtin_prefetch(run_ + done_, 0, 2);
    done_ += kLineFloats;
    if (done_ < length_) return;
    done_ = 0;
    run_ += stride_;
    --runs_;
  }

 private:
  const float* run_;
  std::int64_t runs_;
  std::int64_t length_;
  std::int64_t stride_;
  std::int64_t done_ = 0;
};

}  // namespace baton::cpu
