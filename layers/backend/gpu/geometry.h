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

/// cuda/kernels/resident_kernels.cu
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

/// cuda/hopper/layer_kernels.cu and loop_*.cu, whose CTA groups keep weights on the chip.
namespace persistent {

/// The sentences that a CTA group takes through the positions together.
inline constexpr int kBatchTile = 32;
/// A CTA has the cells of this many units, and the rows of their four gates.
inline constexpr int kOwnUnits = 16;
inline constexpr int kOwnRows = 4 * kOwnUnits;

inline constexpr std::size_t kMailboxBytes = std::size_t{32} << 20;
inline constexpr int kMailboxSlots = 4;

/// What a launch needs of the mailbox (see cuda/hopper/mailbox.cuh).
struct MailboxShape {
  std::int64_t batch_tiles = 0;
  int messages = 0;  ///< In each slot.
  int depth = 0;     ///< Of a message: the units, padded.
  std::int64_t units = 0;

  bool fits() const;
};

inline constexpr int kMostUnits = 1024;
/// For one CTA group. Beyond this, cuBLAS has enough to do at each position to be faster.
inline constexpr int kMostBatchTiles = 4;
/// Backward, a slot has a message for each gate's gradient, and one for its share of that of h.
inline constexpr int kLayerBackwardMessages = 8;

/// The grid of a layer's kernels.
struct LayerGrid {
  std::int64_t ctas;  ///< In each group.
  std::int64_t batch_tiles;
  std::int64_t groups;  ///< Zero if not even one fits.
  int depth;            ///< The kernel's template argument: the units, padded.

  LayerGrid(const Limits& card, const op::LstmSequence& layer);
};

constexpr std::size_t layer_shared_bytes(int depth) {
  return std::size_t{2} * kOwnRows * depth;
}

inline constexpr int kLoopDepth = 512;
inline constexpr int kLongestSource = 256;
inline constexpr std::size_t kLoopSharedBytes = 226 << 10;
inline constexpr int kLoopBackwardMessages = 26;
/// A large batch takes this many launches at most. Beyond that, separate steps are faster.
inline constexpr int kMostLoopLaunches = 3;

/// The CTA groups of one launch of the loop. Each has a CTA for every sentence of its batch tile.
inline std::int64_t loop_groups(const Limits& card) {
  return card.cooperative_multiprocessors() / kBatchTile;
}

}  // namespace persistent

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
