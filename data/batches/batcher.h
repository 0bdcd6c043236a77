#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "data/base/sentences.h"
#include "data/batches/mixture.h"
#include "data/corpus/corpus.h"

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

class Noise;
class PieceSampler;

/// A batch whose sources, and targets with `</s>`, are at most this long holds this many pairs.
struct LengthClass {
  int length = 0;
  int sentences = 0;
};

/// How one language is cut into pieces afresh in each epoch.
struct Sampling {
  std::shared_ptr<const PieceSampler> sampler;  ///< Null for none.
  int longest = 0;  ///< A sample, or a noisy pair, that comes out longer is not used.
};

struct BatchOptions {
  int batch_size = 128;  ///< Sentences. Each bucket's last batch of an epoch may hold fewer.
  int num_buckets = 5;   ///< 1 turns bucketing off.
  int src_max_len = 50;  ///< A bucket spans this over `num_buckets` lengths, or 10 if this is 0.
  std::uint64_t seed = 0;
  /// If there are any, they size the batches instead of the options above. Their lengths rise up to
  /// that of the longest pair, and their counts of sentences do not.
  std::vector<LengthClass> classes;
  Sampling source;
  Sampling target;
  int threads = 1;  ///< It changes speed only.
  /// The corpora that the corpus consists of. Without any, an epoch has each pair once.
  std::vector<MixturePart> parts;
  std::shared_ptr<const Noise> noise;  ///< Null for none.
};

/// Deals a corpus into batches of similar lengths, in a new order for each epoch. The batches
/// depend on the corpus and the options alone, on every platform.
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
  std::int64_t batches_per_epoch() const;

 private:
  struct Epoch;
  class Dealing;

  void begin_epoch(std::int64_t epoch);

  const ParallelCorpus* corpus_;
  BatchOptions options_;
  BatchPosition position_;
  std::shared_ptr<const Epoch> epoch_;
  std::shared_ptr<Dealing> upcoming_;  ///< The next epoch, which is dealt in the background.
};

}  // namespace baton::data
