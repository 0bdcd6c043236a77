#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {

void run(const op::Zero& zero) {
  Matrix(zero.to.rows, zero.to.cols).store(zero.to);
}

void run(const op::Copy& copy) {
  for (std::int64_t r = 0; r < copy.to.rows; ++r) {
    const std::int64_t source = copy.rows ? get_int(copy.rows, r) : r;
    if (source < 0 && copy.sparse) continue;
    const std::int64_t mask_row = copy.mask_follows_source ? source : r;
    for (std::int64_t c = 0; c < copy.to.cols; ++c) {
      const double value =
          source < 0 ? 0 : get(copy.from, source, c) * mask(copy.dropout, mask_row, c);
      set(copy.to, r, c, get(copy.addend, r, c) + value);
    }
  }
}

void run(const op::Gemm& product) {
  times_transposed(Matrix(product.a, product.transpose_a), Matrix(product.b, !product.transpose_b))
      .store(product.c, product.accumulate);
}

void run(const op::SumRows& sum) {
  Matrix total(1, sum.to.cols);
  for (std::int64_t r = 0; r < sum.from.rows; ++r) {
    for (std::int64_t c = 0; c < sum.to.cols; ++c) total(0, c) += get(sum.from, r, c);
  }
  total.store(sum.to, sum.accumulate);
}

void run(const op::SumGroups& sum) {
  Matrix total(sum.to.rows, sum.to.cols);
  for (std::int64_t g = 0; g < sum.to.rows; ++g) {
    for (std::int64_t i = get_int(sum.starts, g); i < get_int(sum.starts, g + 1); ++i) {
      for (std::int64_t c = 0; c < sum.to.cols; ++c) {
        total(g, c) += get(sum.from, get_int(sum.order, i), c);
      }
    }
  }
  total.store(sum.to, sum.accumulate);
}

void run(const op::Total& total) {
  double sum = total.accumulate ? *total.total : 0;
  for (const double value : Matrix(total.from).values) sum += total.squares ? value * value : value;
  *total.total = sum;
}

}  // namespace baton::reference
