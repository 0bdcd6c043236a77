#include "layers/backend/cpu/int8/packed_weights.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <optional>
#include <span>
#include <stdexcept>

#include "layers/backend/cpu/gemm/amx.h"
#include "layers/backend/cpu/int8/levels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/runtime/pages.h"
#include "layers/backend/cpu/runtime/threads.h"
#include "layers/backend/int8.h"

namespace baton::cpu::int8 {
namespace {

/// This many rows are quantised at a time, so that they stay in the second-level cache.
constexpr std::int64_t kSlabRows = 384;
/// A thread takes this many blocks of outputs at a time.
constexpr std::int64_t kBlocksInShare = 8;
/// A kernel does this many multiplications in the time that `parallel_for` counts as one.
constexpr std::int64_t kMultipliesPerCost = 32;

struct alignas(kTileDepth) Tile {
  std::array<std::int8_t, kTileBytes> levels;
};

BATON_VECTORISED float quantize_row(const float* values, std::int64_t count, std::int8_t* levels) {
  const float scale = scale_of(values, count);
  round_to_levels(values, count, scale, levels);
  return scale;
}

/// The same into one line of each of consecutive tiles, which is filled up with zeros.
BATON_VECTORISED float quantize_into_tiles(const float* values, std::int64_t count,
                                           std::int8_t* line, std::int32_t& sum) {
  const float scale = scale_of(values, count);
  sum = 0;
  Tile run;
  for (std::int64_t first = 0; first < count; first += kTileBytes) {
    const std::int64_t length = std::min(kTileBytes, count - first);
    sum += round_to_levels(values + first, length, scale, run.levels.data());
    std::fill_n(run.levels.data() + length, round_up(length, kTileDepth) - length, 0);
    for (std::int64_t done = 0; done < length; done += kTileDepth, line += kTileBytes) {
      std::memcpy(line, &run.levels[done], kTileDepth);
    }
  }
  return scale;
}

/// totals (+)= sums times the scale of their row.
BATON_VECTORISED void add_segment(const Block& block, const float* scales, bool first,
                                  float* totals) {
  for (std::int64_t row = 0; row < block.rows; ++row, totals += kBlockSide) {
    const std::int32_t* sums = block.sums + row * kBlockSide;
    const float scale = scales[row];
    const auto term = [=](std::int64_t i) { return static_cast<float>(sums[i]) * scale; };
    if (first) {
      generate(totals, kBlockSide, term);
    } else {
      generate(totals, kBlockSide, [=](std::int64_t i) { return totals[i] + term(i); });
    }
  }
}

/// c (+)= totals times the scale of their column.
BATON_VECTORISED void write_block(const float* totals, const float* scales, const Tensor& c,
                                  bool accumulate) {
  const auto write = [&](std::int64_t cols) {
    for (std::int64_t row = 0; row < c.rows; ++row, totals += kBlockSide) {
      float* to = row_of(c, row);
      if (accumulate) {
        generate(to, cols, [=](std::int64_t i) { return to[i] + totals[i] * scales[i]; });
      } else {
        generate(to, cols, [=](std::int64_t i) { return totals[i] * scales[i]; });
      }
    }
  };
  // The loops are unrolled for a constant width.
  if (c.cols == kBlockSide) return write(kBlockSide);
  write(c.cols);
}

}  // namespace

/// The left operand of a product, quantised.
struct PackedWeights::Activations {
  std::int64_t segments = 0;
  std::int64_t padded_rows = 0;
  std::int64_t steps = 0;
  std::vector<Tile> tiles;         // [segments, padded_rows / kTileSide, steps]
  std::vector<float> scales;       // [segments, padded_rows]
  std::vector<std::int32_t> sums;  // Likewise.

  std::int64_t first_tile(std::int64_t segment, std::int64_t row) const {
    return (segment * padded_rows + row) / kTileSide * steps;
  }

  void fill(const Tensor& a, std::int64_t segment_cols) {
    segments = a.cols / segment_cols;
    padded_rows = round_up(a.rows, kTileSide);
    steps = ceil_div(segment_cols, kTileDepth);
    const auto grow = [](auto& list, std::size_t size) {
      list.resize(std::max(list.size(), size));
    };
    grow(tiles, first_tile(segments, 0));
    grow(scales, segments * padded_rows);
    grow(sums, segments * padded_rows);
    parallel_for(a.rows, a.cols, [&](std::int64_t row) {
      for (std::int64_t s = 0; s < segments; ++s) {
        auto* line = reinterpret_cast<std::int8_t*>(&tiles[first_tile(s, row)]);
        scales[s * padded_rows + row] =
            quantize_into_tiles(row_of(a, row) + s * segment_cols, segment_cols,
                                line + row % kTileSide * kTileDepth, sums[s * padded_rows + row]);
      }
    });
  }
};

PackedWeights::PackedWeights(const Tensor& weights, std::int64_t segment)
    : original_(weights),
      segment_(segment),
      steps_(ceil_div(segment, kTileDepth)),
      blocks_(ceil_div(weights.rows, kBlockSide)),
      tiles_(nullptr, std::free),
      scales_(blocks_ * kBlockSide) {
  if (weights.type != DType::kF32 || weights.size() == 0 || segment <= 0 ||
      weights.cols % segment != 0) {
    throw std::invalid_argument("cannot pack " + weights.describe() + " as int8");
  }
  const std::int64_t segments = weights.cols / segment;
  const std::int64_t block_bytes = segments * steps_ * 2 * kTileBytes;
  // The last block, too, prefetches a block's worth beyond itself.
  tiles_.reset(allocate_pages((blocks_ + 2) * block_bytes));
  if (!tiles_) throw std::bad_alloc();
  std::memset(tiles_.get(), 0, blocks_ * block_bytes);

  std::vector<std::int8_t> levels(weights.cols);
  for (std::int64_t output = 0; output < weights.rows; ++output) {
    scales_[output] = quantize_row(row_of(weights, output), weights.cols, levels.data());
    for (std::int64_t s = 0; s < segments; ++s) {
      std::byte* to = tiles_.get() + output / kBlockSide * block_bytes +
                      s * steps_ * 2 * kTileBytes + output % kBlockSide / kTileSide * kTileBytes +
                      output % kTileSide * 4;
      const auto place = [&](std::int64_t k, std::size_t count) {
        std::memcpy(to + k / kTileDepth * 2 * kTileBytes + k % kTileDepth * kTileSide,
                    &levels[s * segment + k], count);
      };
      std::int64_t k = 0;
      for (; k + 4 <= segment; k += 4) place(k, 4);
      if (k < segment) place(k, segment - k);
    }
  }
}

const std::int8_t* PackedWeights::tiles_of(std::int64_t block, std::int64_t segment) const {
  const std::int64_t before = block * (original_.cols / segment_) + segment;
  return reinterpret_cast<const std::int8_t*>(tiles_.get()) + before * steps_ * 2 * kTileBytes;
}

bool PackedWeights::serves(const op::Gemm& product) const {
  const Tensor& b = product.b;
  // This wraps round to a large number for a tensor that lies before the weights.
  const std::uintptr_t first = (reinterpret_cast<std::uintptr_t>(b.data) -
                                reinterpret_cast<std::uintptr_t>(original_.data)) /
                               sizeof(float);
  return first + b.cols <= static_cast<std::uintptr_t>(original_.cols) && first % segment_ == 0 &&
         b.cols > 0 && b.cols % segment_ == 0 && b.rows == original_.rows &&
         b.stride == original_.stride && product.transpose_b && !product.transpose_a;
}

void PackedWeights::multiply_block(const Kernel& kernel, const Activations& a,
                                   std::int64_t first_segment, std::int64_t block, const Tensor& c,
                                   bool accumulate) const {
  alignas(kTileDepth) std::array<std::int32_t, kBlockSide * kBlockSide> sums;
  alignas(kTileDepth) std::array<float, kBlockSide * kBlockSide> totals;
  const std::int64_t first = block * kBlockSide;
  const Tensor outputs = c.slice_cols(first, std::min(kBlockSide, c.cols - first));
  // The passes over this block share out the fetching of the next.
  const std::int64_t lines = ceil_div(2 * kTileSide, ceil_div(c.rows, kBlockSide));
  for (std::int64_t row = 0; row < c.rows; row += kBlockSide) {
    const std::int64_t rows = std::min(kBlockSide, c.rows - row);
    for (std::int64_t s = 0; s < a.segments; ++s) {
      const Block work{
          .rows = rows,
          .steps = steps_,
          .activations = reinterpret_cast<const std::int8_t*>(&a.tiles[a.first_tile(s, row)]),
          .row_sums = &a.sums[s * a.padded_rows + row],
          .weights = tiles_of(block, first_segment + s),
          .sums = sums.data(),
          .upcoming = tiles_of(block + 1, first_segment + s) +
                      row / kBlockSide * steps_ * lines * kTileDepth,
          .upcoming_lines = lines};
      kernel.sum(work);
      add_segment(work, &a.scales[s * a.padded_rows + row], s == 0, totals.data());
    }
    write_block(totals.data(), &scales_[first], outputs.slice_rows(row, rows), accumulate);
  }
}

void PackedWeights::multiply(const Kernel& kernel, const op::Gemm& product) const {
  thread_local Activations kept;
  Activations& a = kept;  // Other threads would see their own under the first name.
  const std::int64_t first_segment = (product.b.as<float>() - original_.as<float>()) / segment_;
  for (std::int64_t row = 0; row < product.c.rows; row += kSlabRows) {
    const Tensor c = product.c.slice_rows(row, std::min(kSlabRows, product.c.rows - row));
    a.fill(product.a.slice_rows(row, c.rows), segment_);
    // With few rows, the time goes into reading the weights.
    const std::int64_t multiplies =
        std::max(c.rows, kTileSide) * kBlocksInShare * kBlockSide * product.a.cols;
    parallel_for(ceil_div(blocks_, kBlocksInShare), multiplies / kMultipliesPerCost,
                 [&](std::int64_t share) {
#ifdef __x86_64__
                   std::optional<Amx> tiles;
                   if (kernel.uses_amx) tiles.emplace();
#endif
                   const std::int64_t end = std::min(blocks_, (share + 1) * kBlocksInShare);
                   for (std::int64_t block = share * kBlocksInShare; block < end; ++block) {
                     multiply_block(kernel, a, first_segment, block, c, product.accumulate);
                   }
                 });
  }
}

}  // namespace baton::cpu::int8

float baton::quantize(std::span<const float> values, std::int8_t* levels) {
  return cpu::int8::quantize_row(values.data(), std::ssize(values), levels);
}
