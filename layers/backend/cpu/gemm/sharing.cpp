#include <omp.h>

#include <cstdlib>
#include <limits>
#include <memory>
#include <new>

#include "layers/backend/cpu/gemm/multipliers.h"
#include "layers/backend/cpu/runtime/pages.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

/// Packing a number takes about as long as this many multiplications.
constexpr std::int64_t kPackingCost = 32;
/// Threads run at unequal speeds, and the last one ends about this part of a block late.
constexpr double kStraggle = 0.25;
/// A kernel does this many multiplications in the time that `parallel_for` counts as one.
constexpr std::int64_t kMultipliesPerCost = 8;

View view_of(const Tensor& tensor, bool transposed) {
  return {tensor.as<float>(), transposed ? tensor.cols : tensor.rows,
          transposed ? tensor.rows : tensor.cols, tensor.stride, transposed};
}

struct BlockSize {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
};

/// Each block packs its own operands, so large and square ones pack least, but small ones keep all
/// threads busy to the end.
BlockSize block_size(const Method& method, const Patch& c, std::int64_t threads) {
  const std::int64_t fewest = ceil_div(c.rows, kMostBlockRows);
  if (threads == 1) return {round_up(ceil_div(c.rows, fewest), method.rows), c.cols};
  BlockSize best;
  double least = std::numeric_limits<double>::infinity();
  const std::int64_t most_down = std::min(fewest + 2 * threads, ceil_div(c.rows, method.rows));
  for (std::int64_t down = fewest; down <= most_down; ++down) {
    const std::int64_t rows = round_up(ceil_div(c.rows, down), method.rows);
    const std::int64_t most_across = ceil_div(16 * threads, down);
    for (std::int64_t across = 1; across <= most_across; across += ceil_div(across, threads)) {
      const std::int64_t cols = round_up(ceil_div(c.cols, across), method.cols);
      const std::int64_t turns = ceil_div(ceil_div(c.rows, rows) * ceil_div(c.cols, cols), threads);
      const double time = (static_cast<double>(turns) + kStraggle) *
                          static_cast<double>(rows * cols + kPackingCost * (rows + cols));
      if (time < least) {
        least = time;
        best = {rows, cols};
      }
    }
  }
  return best;
}

/// `kScratchFloats` for each thread that helps the calling one.
float* scratch_for(std::int64_t threads) {
  thread_local std::unique_ptr<std::byte, decltype(&std::free)> memory(nullptr, std::free);
  thread_local std::int64_t served = 0;
  if (threads > served) {
    std::byte* larger = allocate_pages(threads * kScratchFloats * sizeof(float));
    if (larger == nullptr) throw std::bad_alloc();
    memory.reset(larger);
    served = threads;
  }
  return reinterpret_cast<float*>(memory.get());
}

}  // namespace

void multiply(const Method& method, const op::Gemm& product) {
  const View a = view_of(product.a, product.transpose_a);
  const View b = view_of(product.b, product.transpose_b);
  const Patch c{product.c.as<float>(), product.c.rows, product.c.cols, product.c.stride,
                product.accumulate};
  const int threads = omp_get_max_threads();
  const BlockSize size = block_size(method, c, threads);
  const std::int64_t across = ceil_div(c.cols, size.cols);
  float* scratch = scratch_for(threads);
  const auto multiply_block = [&](std::int64_t block) {
    const std::int64_t row = block / across * size.rows;
    const std::int64_t col = block % across * size.cols;
    method.multiply(a.part(row, 0, size.rows, a.cols), b.part(0, col, b.rows, size.cols),
                    c.part(row, col, size.rows, size.cols),
                    scratch + omp_get_thread_num() * kScratchFloats);
  };
  parallel_for(ceil_div(c.rows, size.rows) * across,
               size.rows * size.cols * a.cols / kMultipliesPerCost, multiply_block);
}

}  // namespace baton::cpu
