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
  /// Each sentence stands this many times in a row among `sentences`, and each token among
  /// `tokens`.
  int passes = 1;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the implied comparison with 0.
  auto operator<=>(const BatchShape&) const = default;
};

/// Things `begin` up to, but without, `end`.
struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

/// Part `index` of `count` nearly equal parts of `size` things. If there are fewer things than
/// parts, some parts are empty, but never the last.
constexpr Interval part_of(std::int64_t size, int index, int count) {
  return {size * index / count, size * (index + 1) / count};
}

/// One of the slices of time that a micro-batch runs in. By default it is all positions.
struct TimeSlice {
  int index = 0;
  int count = 1;

  bool whole() const { return count == 1; }
  bool first() const { return index == 0; }
  bool last() const { return index + 1 == count; }
  Interval positions(std::int64_t length) const { return part_of(length, index, count); }

  /// This slice's rows of a sequence [time, batch, cols].
  Tensor of(const Tensor& sequence, std::int64_t batch) const {
    const Interval part = positions(sequence.rows / batch);
    return sequence.slice_rows(part.begin * batch, part.size() * batch);
  }
  /// Its entries of a vector [1, time batch].
  Tensor of_vector(const Tensor& vector, std::int64_t batch) const {
    const Interval part = positions(vector.cols / batch);
    return vector.slice_cols(part.begin * batch, part.size() * batch);
  }
  /// The softmax's rows that run with it, which are its share by positions. A token runs with its
  /// own position's slice or a later one. They all find room, because no position has more tokens
  /// than the one before.
  Interval tokens(const BatchShape& shape) const {
    const Interval part = positions(shape.target_length);
    const std::int64_t distinct = shape.tokens / shape.passes;
    return {distinct * part.begin / shape.target_length * shape.passes,
            distinct * part.end / shape.target_length * shape.passes};
  }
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

/// The site of the h that a layer reads back, from that of its input.
constexpr std::uint32_t recurrent_dropout_site(std::uint32_t input_site) {
  return 0x80000000U + input_site;
}

/// The place that keys the dropout masks of a sentence's pass, counted from zero.
constexpr std::int32_t place_of_pass(std::int32_t sentence, int pass) {
  return sentence + (pass << 28);
}

/// One language of a micro-batch, as int tensors on the device. A "row" is time x batch + sentence,
/// and -1 stands for none.
struct SideView {
  Tensor words;   ///< [1, time batch], -1 on padding. The target's are shifted to start with <s>.
  Tensor order;   ///< [1, time batch]: rows grouped by kept word, for op::SumGroups.
  Tensor starts;  ///< [1, rows of the table's gradient + 1], likewise.
  Tensor kept;    ///< What training reads: `words`, with -1 for those that word dropout takes.
  /// If the table is split with the softmax: [shards, time batch]. `kept` as rows of each shard,
  /// with -1 for the words of the others.
  Tensor shard_rows;
};

/// A micro-batch on the device. Sentences that only fill it up have length zero.
struct BatchView {
  BatchShape shape;
  const StepInputs* step = nullptr;
  Tensor sentences;  ///< [1, batch]: places in the global batch, by `place_of_pass`.
  SideView source;
  SideView target;

  Tensor source_lengths;  ///< [1, batch]
  Tensor reversed_rows;   ///< [1, S batch]: each sentence back to front. Its own inverse.
  Tensor last_rows;       ///< [1, batch]: the row of each sentence's last word.
  Tensor ending_here;     ///< [1, S batch]: the inverse of `last_rows`.

  Tensor token_rows;  ///< [1, tokens]: the target rows that have a label.
  Tensor row_tokens;  ///< [1, T batch]: the inverse of `token_rows`.
  Tensor labels;      ///< [1, tokens]

  /// With several slices of time: [slices, batch], the source words that fall into each.
  Tensor slice_lengths;

  const SideView& side(Side which) const { return which == Side::kSource ? source : target; }
};

}  // namespace baton
