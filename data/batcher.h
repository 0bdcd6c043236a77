#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/corpus.h"
#include "data/sentences.h"

namespace baton::data {

/// A place in the endless sequence of batches. Checkpoints store it.
struct BatchPosition {
  std::int64_t epoch = 0;  ///< Whole epochs before this place.
  std::int64_t batch = 0;  ///< Batches of the current epoch before this place.

  bool operator==(const BatchPosition&) const = default;
};

/// The sentence pairs of one update. The model adds `<s>` and `</s>`.
struct Batch {
  Sentences source;
  Sentences target;
  BatchPosition next;       ///< A batcher that starts here gives the batch after this one.
  bool ends_epoch = false;  ///< If so, `next` is the start of the following epoch.

  std::size_t size() const { return source.size(); }
};

struct BatchOptions {
  int batch_size = 128;  ///< Sentences. Each bucket's last batch of an epoch may hold fewer.
  int num_buckets = 5;   ///< 1 turns bucketing off.
  int src_max_len = 50;  ///< A bucket spans this over `num_buckets` lengths, or 10 if this is 0.
  std::uint64_t seed = 0;
};

/// Deals a corpus into batches of similar lengths, as tensorflow/nmt does, in a new order for each
/// epoch. The order depends on the corpus and the options alone, on every platform.
class Batcher {
 public:
  /// `corpus` must outlive the batcher. A `start` beyond the end of its epoch, as after a change
  /// to a larger batch size, means the start of the following epoch.
  Batcher(const ParallelCorpus& corpus, const BatchOptions& options, BatchPosition start = {});
  Batcher(ParallelCorpus&&, const BatchOptions&, BatchPosition = {}) = delete;

  Batch next();

  /// The place of the batch that `next` gives next.
  BatchPosition position() const { return position_; }
  /// The count of batches in the epoch of `position()`.
  std::int64_t batches_per_epoch() const { return static_cast<std::int64_t>(ends_.size()); }

 private:
  void begin_epoch(std::int64_t epoch);
  std::size_t bucket_of(std::size_t pair) const;

  const ParallelCorpus* corpus_;
  BatchOptions options_;
  BatchPosition position_;
  std::vector<std::uint32_t> pairs_;  ///< This epoch's pairs, batch after batch.
  std::vector<std::size_t> ends_;     ///< For each batch, the offset in `pairs_` just past it.
};

}  // namespace baton::data
