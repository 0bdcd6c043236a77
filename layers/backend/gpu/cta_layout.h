#pragma once

// How the persistent kernels of cuda/recurrent/ share a layer or a loop out over a card. Their
// launcher, the choice of kernel and the planner's model of a card all go by it.

#include <cstddef>
#include <cstdint>

#include "layers/backend/fused.h"
#include "layers/backend/gpu/limits.h"

namespace baton::gpu::persistent {

/// The most sentences that go through a GEMM together.
inline constexpr int kBatchTile = 32;
/// The most batch tiles that a CTA group takes in turn at each position.
inline constexpr int kMostTiles = 4;
/// A CTA has the cells of this many units, and the rows of their four gates.
inline constexpr int kOwnUnits = 16;
inline constexpr int kOwnRows = 4 * kOwnUnits;
/// A GEMM goes along k in blocks of this depth.
inline constexpr int kBlockDepth = 512;
inline constexpr int kMostBlocks = 2;
inline constexpr int kMostUnits = kMostBlocks * kBlockDepth;
inline constexpr int kMostLayers = 4;
inline constexpr int kLongestSource = 512;
/// In attention, a warp has this many units of each k-block.
inline constexpr int kPanelUnits = 64;

/// A weight tile is a CTA's rows for one k-block. This many fit in its registers.
inline constexpr int kMostRegisterTiles = 2;
inline constexpr int kWeightTileBytes = 2 * kOwnRows * kBlockDepth;
/// The same of attention's matrices, of which a CTA has only the rows of its units.
inline constexpr int kStripBytes = 2 * kOwnUnits * kBlockDepth;
/// A batch tile's activations for one k-block.
inline constexpr int kOperandBytes = 2 * kBatchTile * kBlockDepth;
/// What every CTA has in shared memory: split-k sums, the operand, and facts about its sentences.
inline constexpr int kFixedSharedBytes = (17 << 10) + kOperandBytes;

inline constexpr int kMailboxSlots = 4;
/// A stream's memory for these kernels is the mailbox, and then the weights that are streamed.
inline constexpr std::size_t kMailboxBytes = std::size_t{32} << 20;
inline constexpr std::size_t kStreamedBytes = std::size_t{12} << 20;

/// The messages that each layer has in the forward pass, apart from its input within a loop: h,
/// and what the cell exchanges on the way to it.
constexpr int forward_messages(UnitType cell) {
  return cell == UnitType::kLstm ? 1 : cell == UnitType::kGru ? 2 : 5;
}
/// Backward, each gate has its gradient, and its shares of those of h and of the input.
constexpr int backward_messages(bool loop) {
  return loop ? 12 : 8;
}
inline constexpr int kAttentionMessages = 3;

/// All that the layout depends on.
struct Problem {
  UnitType cell = UnitType::kLstm;
  int units = 0;
  int batch = 0;
  int time = 0;
  int layers = 1;
  bool loop = false;
  int projections = 0;  ///< How many of attention's two matrices there are.
  bool backward = false;
};

/// Whether it is narrow enough for the resident kernels, which have no `Layout`.
bool is_resident(const Problem& problem);

Problem problem_of(const fused::Sequence& sequence);
Problem problem_of(const fused::SequenceBackward& backward);
Problem problem_of(const fused::Loop& loop);
Problem problem_of(const fused::LoopBackward& backward);

struct Layout {
  int ctas = 0;    ///< In each CTA group.
  int groups = 0;  ///< Zero if the problem does not fit the card.
  int tiles = 0;   ///< Batch tiles for each group.
  int tile_sentences = 0;
  int launches = 0;
  int k_blocks = 0;
  int depth = 0;     ///< The units, padded to whole k-blocks, or for a narrow layer to half of one.
  int messages = 0;  ///< For each batch tile.

  // The weight tiles that the registers have no room for.
  int shared_tiles = 0;
  int streamed_tiles = 0;  ///< They come through the L2 cache at each use.
  int streamed_bytes = 0;  ///< For each CTA: those, and the strips that are.

  int kept_rows = 0;  ///< Of a sentence's keys and values, in shared memory.
  int shared_bytes = 0;

  Layout(const Limits& card, const Problem& problem);

  bool fits() const { return groups > 0; }
  int launch_sentences() const { return groups * tiles * tile_sentences; }

 private:
  bool place_weights(const Limits& card, const Problem& problem);
  void deal_out(int batch, int most_groups, int most_tiles);
};

}  // namespace baton::gpu::persistent
