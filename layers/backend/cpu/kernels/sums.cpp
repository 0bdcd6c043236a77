#include <array>
#include <numeric>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

/// Threads share a sum of rows by columns, this many at a time.
constexpr std::int64_t kStripeCols = 256;
/// A total is cut into at most this many parts, whatever the number of threads.
constexpr std::int64_t kMostParts = 256;

/// Sums a piece of `count` rows: those listed in `order`, or if that is null the first.
BATON_VECTORISED void sum_rows(const Tensor& from, const std::int32_t* order, std::int64_t count,
                               const Tensor& to, const Piece& piece, bool accumulate) {
  float* sum = row_of(to, piece.row) + piece.first;
  if (!accumulate) std::fill_n(sum, piece.count, 0.0F);
  add_terms(sum, piece.count, count, [&](std::int64_t i) {
    const float* row = row_of(from, order != nullptr ? order[i] : i) + piece.first;
    return [=](std::int64_t j) { return row[j]; };
  });
}

BATON_VECTORISED double total_of(const float* values, std::int64_t count, bool squares) {
  if (!squares) return sum_of<double>(count, [=](std::int64_t i) { return double{values[i]}; });
  return sum_of<double>(count, [=](std::int64_t i) { return double{values[i]} * values[i]; });
}

}  // namespace

void run(const op::SumRows& sum) {
  const auto stripe = [&](const Piece& piece) {
    sum_rows(sum.from, nullptr, sum.from.rows, sum.to, piece, sum.accumulate);
  };
  parallel_pieces(1, sum.to.cols, sum.from.rows, stripe, kStripeCols);
}

void run(const op::SumGroups& sum) {
  const std::int32_t* starts = ints_of(sum.starts);
  const std::int64_t cost = 1 + sum.from.rows / std::max<std::int64_t>(sum.to.rows, 1);
  parallel_pieces(sum.to.rows, sum.to.cols, cost, [&](const Piece& piece) {
    const std::int32_t first = starts[piece.row];
    sum_rows(sum.from, ints_of(sum.order) + first, starts[piece.row + 1] - first, sum.to, piece,
             sum.accumulate);
  });
}

void run(const op::Total& total) {
  const std::int64_t size = total.from.size();
  const std::int64_t width = std::max(kPieceCols, ceil_div(size, kMostParts));
  std::array<double, kMostParts> parts{};
  const auto part = [&](const Piece& piece) {
    parts[piece.first / width] =
        total_of(total.from.as<float>() + piece.first, piece.count, total.squares);
  };
  parallel_pieces(1, size, 1, part, width);
  const double sum = std::accumulate(parts.begin(), parts.begin() + ceil_div(size, width), 0.0);
  *total.total = total.accumulate ? *total.total + sum : sum;
}

}  // namespace baton::cpu
