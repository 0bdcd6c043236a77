#include <dnnl.h>
#include <fmt/core.h>

#include <stdexcept>

#include "layers/backend/cpu/kernels.h"

namespace baton::cpu {
namespace {

/// BLAS wants a stride of at least the width, even where there is no second row.
std::int64_t leading(const Tensor& matrix) {
  return matrix.rows > 1 ? matrix.stride : matrix.cols;
}

}  // namespace

void run(const op::Product& product) {
  const Tensor& a = product.a;
  const Tensor& b = product.b;
  const Tensor& c = product.c;
  const std::int64_t depth = product.transpose_a ? a.rows : a.cols;
  if (c.size() == 0) return;
  if (depth == 0) {
    if (!product.accumulate) run(op::Zero{c});
    return;
  }
  const dnnl_status_t status =
      dnnl_sgemm(product.transpose_a ? 'T' : 'N', product.transpose_b ? 'T' : 'N', c.rows, c.cols,
                 depth, 1, a.as<float>(), leading(a), b.as<float>(), leading(b),
                 product.accumulate ? 1 : 0, c.as<float>(), leading(c));
  if (status != dnnl_success) {
    throw std::runtime_error(fmt::format("oneDNN could not multiply {} by {} (status {})",
                                         a.describe(), b.describe(), static_cast<int>(status)));
  }
}

}  // namespace baton::cpu
