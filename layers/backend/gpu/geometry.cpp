#include "layers/backend/gpu/geometry.h"

#include <algorithm>

namespace baton::gpu {

bool aligned(std::int64_t width, std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    const std::size_t bytes = std::min<std::size_t>(width * size_of(tensor.type), 16);
    const auto address = reinterpret_cast<std::uintptr_t>(tensor.data);
    if (address % bytes != 0 || tensor.cols % width != 0) return false;
    if (tensor.rows > 1 && tensor.stride % width != 0) return false;
  }
  return true;
}

beams::Layout::Layout(const op::Memory& memory)
    : query_stride(round_up(static_cast<int>(memory.keys.cols), 2 * kSpan) + kSpan),
      weight_stride(round_up(static_cast<int>(memory.length()), kWarp) + kChunk) {}

std::size_t beams::Layout::bytes() const {
  // Each query is there twice in 16 bits: rounded, and what the rounding lost.
  return kRows * (2 * sizeof(std::uint16_t) * query_stride + sizeof(float) * weight_stride);
}

std::int64_t softmax::vocabulary_splits(const Limits& card, const fused::Softmax& softmax) {
  constexpr std::int64_t kMost = 32;
  constexpr std::int64_t kTilesToStart = 2;  // What filling a block's pipeline costs.
  const std::int64_t word_tiles = ceil_div<std::int64_t>(softmax.vocabulary, kRows);
  const std::int64_t token_tiles = ceil_div<std::int64_t>(softmax.input.rows, kRows);
  const auto fit = [&](std::int64_t count) {
    return token_tiles * kRows * kTokenBytes + count * softmax.input.rows * kSplitBytes <=
           softmax.scratch.bytes();
  };
  const auto cost = [&](std::int64_t count) {
    const std::int64_t waves = ceil_div<std::int64_t>(count * token_tiles, card.multiprocessors);
    return waves * (ceil_div(word_tiles, count) + kTilesToStart);
  };
  std::int64_t best = 0;
  for (std::int64_t count = 1; count <= std::min(word_tiles, kMost) && fit(count); ++count) {
    if (best == 0 || cost(count) < cost(best)) best = count;
  }
  return best;
}

std::int64_t softmax::weight_gradient_blocks(const Limits& card, std::int64_t word_tiles) {
  // It takes little more than half the card. The rest is for the layers' backward passes, which
  // need few multiprocessors but must not wait for them.
  const std::int64_t most = ceil_div(card.multiprocessors * 5, 9);
  return ceil_div(word_tiles, ceil_div(word_tiles, most));
}

}  // namespace baton::gpu
