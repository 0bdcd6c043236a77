#pragma once

#include <algorithm>
#include <cstdint>

#include "layers/backend/tensor.h"

namespace baton::cpu {

/// While it lives, the calling thread treats denormal numbers as zero. Small gradients and Adam's
/// moments decay into that range, where arithmetic can be a hundred times slower. Threads that
/// OpenMP starts meanwhile inherit the mode, so it holds inside oneDNN too.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_;
};

/// The untyped part of `parallel_for`.
void share_out(std::int64_t count, std::int64_t cost, const void* body,
               void (*call)(const void* body, std::int64_t index));

/// Calls `body(index)`, which must not throw, for each index below `count`. One call costs about
/// as much as adding `cost` numbers. Work too small to share stays on the calling thread.
template <typename Body>
void parallel_for(std::int64_t count, std::int64_t cost, const Body& body) {
  share_out(count, cost, &body, [](const void* erased, std::int64_t index) {
    (*static_cast<const Body*>(erased))(index);
  });
}

/// Columns `first` to `first + count` of one row.
struct Piece {
  std::int64_t row = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// Long enough to hide the cost of a call, and short enough for the first-level cache.
inline constexpr std::int64_t kPieceCols = 2048;

/// Calls `body(piece)` for pieces of at most `width` columns that cover a matrix. They depend on
/// its shape alone. `cost` is for one element.
template <typename Body>
void parallel_pieces(std::int64_t rows, std::int64_t cols, std::int64_t cost, const Body& body,
                     std::int64_t width = kPieceCols) {
  const std::int64_t in_row = ceil_div(cols, width);
  parallel_for(rows * in_row, std::min(cols, width) * cost, [&](std::int64_t index) {
    const std::int64_t first = index % in_row * width;
    body(Piece{index / in_row, first, std::min(width, cols - first)});
  });
}

}  // namespace baton::cpu
