#include "layers/backend/gpu/cta_layout.h"

#include <algorithm>

#include "layers/backend/gpu/geometry.h"

namespace baton::gpu::persistent {
namespace {

/// An MMA's n.
constexpr int kSentenceStep = 8;

Problem problem_of(const fused::Layer& layer, std::int64_t batch) {
  return {.cell = layer.cell.type,
          .units = static_cast<int>(layer.hidden.cols),
          .batch = static_cast<int>(batch),
          .time = static_cast<int>(layer.hidden.rows / batch - 1)};
}

Problem backward_of(Problem problem) {
  problem.backward = true;
  return problem;
}

int messages_of(const Problem& problem) {
  const int each = problem.backward ? backward_messages(problem.loop)
                                    : forward_messages(problem.cell) + (problem.loop ? 1 : 0);
  return problem.layers * each + (problem.loop ? kAttentionMessages : 0);
}

}  // namespace

bool is_resident(const Problem& problem) {
  return !problem.loop && problem.units <= resident::kMostUnits;
}

Problem problem_of(const fused::Sequence& sequence) {
  return problem_of(sequence.layer, sequence.batch);
}

Problem problem_of(const fused::SequenceBackward& backward) {
  return backward_of(problem_of(backward.sequence));
}

Problem problem_of(const fused::Loop& loop) {
  Problem problem = problem_of(loop.layers.front(), loop.memory.batch());
  problem.layers = static_cast<int>(loop.layers.size());
  problem.loop = true;
  problem.projections = (loop.state_weights ? 1 : 0) + (loop.query_weights ? 1 : 0);
  return problem;
}

Problem problem_of(const fused::LoopBackward& backward) {
  return backward_of(problem_of(backward.loop));
}

Layout::Layout(const Limits& card, const Problem& problem)
    : k_blocks(ceil_div(problem.units, kBlockDepth)),
      depth(!problem.loop && problem.units <= kBlockDepth / 2 ? kBlockDepth / 2
                                                              : k_blocks * kBlockDepth),
      messages(messages_of(problem)) {
  if (problem.units % kOwnRows != 0 || k_blocks > kMostBlocks || problem.layers > kMostLayers) {
    return;
  }
  // Attention and a normalisation take a whole sentence in one CTA.
  const bool by_sentence = problem.loop || problem.cell == UnitType::kLayerNormLstm;
  ctas = std::max(problem.units / kOwnUnits, by_sentence ? kBatchTile : 0);
  // A loop's tiles would only wait for each other, unless a group has CTAs for several.
  const int most_tiles = problem.loop && k_blocks == 1 ? 1 : kMostTiles;
  deal_out(problem.batch, card.cooperative_multiprocessors() / ctas, most_tiles);
  if (fits() && !place_weights(card, problem)) groups = 0;
}

void Layout::deal_out(int batch, int most_groups, int most_tiles) {
  const auto mailbox_tiles =
      static_cast<int>(kMailboxBytes / kOperandBytes / (kMailboxSlots * messages * k_blocks));
  most_groups = std::min(most_groups, mailbox_tiles);
  if (most_groups == 0) return;
  most_tiles = std::min(most_tiles, mailbox_tiles / most_groups);
  const int sentences = ceil_div(batch, ceil_div(batch, most_groups * most_tiles * kBatchTile));
  const int full_tiles = ceil_div(sentences, kBatchTile);
  tiles = ceil_div(full_tiles, most_groups);
  const int sharing = std::min(full_tiles, most_groups);
  tile_sentences = round_up(ceil_div(sentences, sharing * tiles), kSentenceStep);
  groups = ceil_div(sentences, tiles * tile_sentences);
  launches = ceil_div(batch, launch_sentences());
}

bool Layout::place_weights(const Limits& card, const Problem& problem) {
  const auto room = static_cast<int>(card.shared_bytes);
  const int row_bytes = 2 * problem.units;
  shared_bytes = kFixedSharedBytes + (problem.loop ? 2 * k_blocks * kBlockDepth : 0);
  if (shared_bytes > room) return false;
  const auto take = [&](int wanted, int bytes) {
    const int count = std::min(wanted, (room - shared_bytes) / bytes);
    shared_bytes += count * bytes;
    return count;
  };
  const int beyond_registers =
      problem.loop ? 2 * problem.layers * k_blocks - kMostRegisterTiles : 0;
  shared_tiles = take(beyond_registers, kWeightTileBytes);
  kept_rows = take(problem.loop ? 2 * kLongestSource : 0, row_bytes);
  streamed_tiles = beyond_registers - shared_tiles;
  streamed_bytes =
      streamed_tiles * kWeightTileBytes +
      std::max(problem.projections * k_blocks - (k_blocks == 1 ? 1 : 0), 0) * kStripBytes;
  return std::size_t{1} * ctas * streamed_bytes <= kStreamedBytes;
}

}  // namespace baton::gpu::persistent
