#include <dnnl.h>
#include <fmt/format.h>

#include <stdexcept>

#include "layers/backend/cpu/gemm/multipliers.h"
#include "layers/backend/cpu/kernels/kernels.h"

namespace baton::cpu {
namespace {

/// With more rows than this, packing the weights pays.
constexpr std::int64_t kMostDotRows = 24;
/// Splitting the operands for the matrix unit pays if each number is used this often.
constexpr std::int64_t kShortestTileSide = 96;
/// oneDNN hides its packing of the weights only behind more rows than this,
constexpr std::int64_t kMostBatchRows = 256;
/// or if there are fewer weights than this.
constexpr std::int64_t kFewestWeights = 1 << 18;

/// Absent where oneDNN is as fast.
Method method_for(const op::Gemm& product, std::int64_t depth) {
  const Multiplier& own = chosen_multiplier();
  const std::int64_t rows = product.c.rows;
  if (own.tiles && std::min({rows, product.c.cols, depth}) >= kShortestTileSide) return own.tiles;
  if (rows == 1 || product.b.size() < kFewestWeights) return {};
  if (product.transpose_a) return own.vectors;
  if (rows <= kMostDotRows) return product.transpose_b ? own.dots : Method{};
  return rows <= kMostBatchRows ? own.vectors : Method{};
}

/// BLAS wants a stride of at least the width, even where there is no second row.
std::int64_t leading(const Tensor& matrix) {
  return matrix.rows > 1 ? matrix.stride : matrix.cols;
}

}  // namespace

void run(const op::Gemm& product) {
  const Tensor& a = product.a;
  const Tensor& b = product.b;
  const Tensor& c = product.c;
  const std::int64_t depth = product.transpose_a ? a.rows : a.cols;
  if (c.size() == 0) return;
  if (depth == 0) {
    if (!product.accumulate) run(op::Zero{c});
    return;
  }
  if (const Method method = method_for(product, depth)) return multiply(method, product);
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
