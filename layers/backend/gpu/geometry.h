#pragma once

// The sizes on which the specialised kernels and the choice among them must agree. Each kernel file
// asserts that its shared memory is what is stated here.

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "layers/backend/fused.h"
#include "layers/backend/gpu/limits.h"

namespace baton::gpu {

inline constexpr int kWarp = 32;
/// The 16-bit elements in 16 bytes, which is the most that a thread moves at once.
inline constexpr int kChunk = 8;
/// The columns that one warp takes in cuda/kernels/weighted_rows.cuh.
inline constexpr int kWarpCols = 64;

/// Whether every row of every tensor that is present can be read `width` elements at a time.
bool aligned(std::int64_t width, std::initializer_list<Tensor> tensors);

/// cuda/recurrent/resident.cuh
namespace resident {
inline constexpr int kMostUnits = 128;
inline constexpr int kSentences = 4;  ///< For each block.
}  // namespace resident

/// cuda/kernels/narrow_gemm_kernels.cu
namespace narrow {
inline constexpr std::size_t kSharedBytes = 72 << 10;
}

/// cuda/kernels/beam_attention_kernels.cu
namespace beams {

inline constexpr int kRows = 16;  ///< Hypotheses for each block.
/// Along k, a thread takes one chunk out of every span, which serves two MMAs.
inline constexpr int kSpan = 4 * kChunk;

/// A block's shared memory. Rows are padded to avoid bank conflicts.
struct Layout {
  int query_stride;
  int weight_stride;

  explicit Layout(const op::Memory& memory);
  std::size_t bytes() const;
};

}  // namespace beams

/// cuda/hopper/softmax_kernels.cu
namespace softmax {

inline constexpr int kDepth = 128;
inline constexpr int kRows = 128;  ///< Of a tile of tokens or of words.
inline constexpr std::size_t kSharedBytes = 198 << 10;
/// The scratch holds this much for each token, and then for each token and split.
inline constexpr std::size_t kTokenBytes = 8;
inline constexpr std::size_t kSplitBytes = 528;

/// Into how many splits the vocabulary is best cut, as far as the scratch has room. Zero if it has
/// none.
std::int64_t vocabulary_splits(const Limits& card, const fused::Softmax& softmax);

/// The blocks among which the weights' gradient shares out its tiles of words.
std::int64_t weight_gradient_blocks(const Limits& card, std::int64_t word_tiles);

}  // namespace softmax

}  // namespace baton::gpu
