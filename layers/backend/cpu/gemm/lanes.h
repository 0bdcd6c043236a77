#pragma once

#include <array>
#include <cstring>
#include <utility>

#include "layers/backend/cpu/gemm/view.h"

namespace baton::cpu {

/// Vector registers of `kWidth` lanes. They are passed by reference, because the calling
/// convention for values depends on the instruction set.
template <int kWidth>
struct Lanes {
  // NOLINTBEGIN(modernize-use-using): GCC drops a dependent size from an alias.
  typedef float Floats __attribute__((vector_size(4 * kWidth)));
  typedef std::uint32_t Bits __attribute__((vector_size(4 * kWidth)));
  // NOLINTEND(modernize-use-using)

  // These take any address.
  static void load(Floats& to, const float* from) { std::memcpy(&to, from, sizeof(to)); }
  static void store(float* to, const Floats& from) { std::memcpy(to, &from, sizeof(from)); }
  static void copy(float* to, const float* from) {
    Floats values;
    load(values, from);
    store(to, values);
  }

  /// One stage of a transposition, for two rows that are `kDistance` apart.
  template <int kDistance>
  static void exchange(Floats& a, Floats& b) {
    shuffle<kDistance>(a, b, std::make_integer_sequence<int, kWidth>());
  }

  static void transpose(Floats (&rows)[kWidth]) {
    exchange_all<2>(rows);
    exchange_all<1>(rows);
    if constexpr (kWidth > 4) exchange_all<4>(rows);
    if constexpr (kWidth > 8) exchange_all<8>(rows);
  }

 private:
  /// Where a lane comes from in two registers laid end to end. Distances 1 and 2 interleave within
  /// groups of four lanes, and longer ones swap whole groups. Either takes one instruction.
  static constexpr int source(int distance, int half, int lane) {
    if (distance < 4) return lane / 4 * 4 + half * 2 + lane % 4 / 2 + lane % 2 * kWidth;
    return (lane & ~distance) + half * distance + ((lane & distance) != 0 ? kWidth : 0);
  }

  template <int kDistance, int... kLane>
  static void shuffle(Floats& a, Floats& b, std::integer_sequence<int, kLane...> /*lanes*/) {
#ifdef __clang__
    const Floats low = __builtin_shufflevector(a, b, source(kDistance, 0, kLane)...);
    b = __builtin_shufflevector(a, b, source(kDistance, 1, kLane)...);
#else
    using Mask = typename Lanes<sizeof...(kLane)>::Bits;
    const Floats low = __builtin_shuffle(a, b, Mask{source(kDistance, 0, kLane)...});
    b = __builtin_shuffle(a, b, Mask{source(kDistance, 1, kLane)...});
#endif
    a = low;
  }

  template <int kDistance>
  static void exchange_all(Floats* rows) {
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) {
      if ((i & kDistance) == 0) exchange<kDistance>(rows[i], rows[i + kDistance]);
    }
  }
};

/// `kWidth` rows and columns of a view, row by row, with zeros past its edges.
template <int kWidth>
class Square {
 public:
  Square(const View& view, std::int64_t row, std::int64_t col) {
    if (row + kWidth <= view.rows && col + kWidth <= view.cols) {
      data_ = view.at(row, col);
      stride_ = view.stride;
    } else {
      copy_.fill(0);
      const View part = view.part(row, col, kWidth, kWidth);
      for (std::int64_t run = 0; run < part.runs(); ++run) {
        const float* from = part.data + run * part.stride;
        if (part.run_length() == kWidth) {
          L::copy(&copy_[run * kWidth], from);
        } else {
          std::copy_n(from, part.run_length(), &copy_[run * kWidth]);
        }
      }
    }
    if (view.transposed) transpose();
  }
  Square(const Square&) = delete;
  Square& operator=(const Square&) = delete;

  const float* row(int index) const { return data_ + index * stride_; }

 private:
  using L = Lanes<kWidth>;

  void transpose() {
    typename L::Floats rows[kWidth];
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) L::load(rows[i], row(i));
    L::transpose(rows);
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) L::store(&copy_[i * kWidth], rows[i]);
    data_ = copy_.data();
    stride_ = kWidth;
  }

  alignas(64) std::array<float, std::size_t{kWidth} * kWidth> copy_;
  const float* data_ = copy_.data();
  std::int64_t stride_ = kWidth;
};

/// Writes or adds sums, whose rows are `kCols` apart, to a patch of at most that width.
template <int kWidth, int kCols>
void write_patch(const float* sums, const Patch patch) {
  using L = Lanes<kWidth>;
  for (std::int64_t row = 0; row < patch.rows; ++row, sums += kCols) {
    float* to = patch.data + row * patch.stride;
    if (patch.cols < kCols) {
      for (std::int64_t col = 0; col < patch.cols; ++col) {
        to[col] = patch.accumulate ? to[col] + sums[col] : sums[col];
      }
      continue;
    }
    for (int col = 0; col < kCols; col += kWidth) {
      typename L::Floats sum;
      L::load(sum, sums + col);
      if (patch.accumulate) {
        typename L::Floats earlier;
        L::load(earlier, to + col);
        sum += earlier;
      }
      L::store(to + col, sum);
    }
  }
}

}  // namespace baton::cpu
