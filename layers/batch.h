#pragma once

#include <compare>
#include <cstdint>
#include <span>

#include "layers/backend/step_data.h"
#include "layers/backend/tensor.h"

namespace baton {

/// Word ids, without <s> and </s>.
struct SentencePair {
  std::span<const std::int32_t> source;
  std::span<const std::int32_t> target;
};

/// The padded size of a micro-batch. All micro-batches of one update have the same.
struct BatchShape {
  int sentences = 0;
  int source_length = 0;
  int target_length = 0;  ///< Decoder positions: the words and </s>.
  int tokens = 0;         ///< Rows of the softmax, which skips most of the padding.

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the implied comparison with 0.
  auto operator<=>(const BatchShape&) const = default;
};

/// The most that a global batch may hold.
struct BatchLimits {
  int sentences = 0;
  int source_words = 0;  ///< In one sentence.
  int target_words = 0;  ///< In one sentence, without </s>.
  int positions = 0;     ///< Unless 0, longer batches hold fewer sentences: see length_classes.h.
};

enum class Side : std::uint8_t { kSource, kTarget };

/// The dropout site of a side's words. Those of layers count up from zero.
constexpr std::uint32_t word_dropout_site(Side side) {
  return 0xFFFF0000U + static_cast<std::uint32_t>(side);
}

/// One language of a micro-batch, as int tensors on the device. A "row" is time x batch + sentence,
/// and -1 stands for none.
struct SideView {
  Tensor words;   ///< [1, time batch], -1 on padding. The target's are shifted to start with <s>.
  Tensor order;   ///< [1, time batch]: rows grouped by kept word, for op::SumGroups.
  Tensor starts;  ///< [1, rows of the table's gradient + 1], likewise.
  Tensor kept;    ///< What training reads: `words`, with -1 for those that word dropout takes.
};

/// A micro-batch on the device. Sentences that only fill it up have length zero.
struct BatchView {
  BatchShape shape;
  const StepInputs* step = nullptr;
  Tensor sentences;  ///< [1, batch]: places in the global batch.
  SideView source;
  SideView target;

  Tensor source_lengths;  ///< [1, batch]
  Tensor reversed_rows;   ///< [1, S batch]: each sentence back to front. Its own inverse.
  Tensor last_rows;       ///< [1, batch]: the row of each sentence's last word.
  Tensor ending_here;     ///< [1, S batch]: the inverse of `last_rows`.

  Tensor token_rows;  ///< [1, tokens]: the target rows that have a label.
  Tensor row_tokens;  ///< [1, T batch]: the inverse of `token_rows`.
  Tensor labels;      ///< [1, tokens]

  const SideView& side(Side which) const { return which == Side::kSource ? source : target; }
};

}  // namespace baton
