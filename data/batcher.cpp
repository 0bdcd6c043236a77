#include "data/batcher.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace baton::data {
namespace {

constexpr std::size_t kBucketWidthWithoutLimit = 10;

/// SplitMix64. A resumed run deals its epoch again from these numbers, so they must not change;
/// those of std::shuffle and the standard distributions differ between libraries.
class Random {
 public:
  Random(std::uint64_t seed, std::int64_t epoch)
      : state_(mix(mix(seed + kStep) + static_cast<std::uint64_t>(epoch))) {}

  /// A number from 0 to `bound` - 1. With a 32-bit bound the bias is under one part in 2^32.
  std::uint32_t below(std::uint32_t bound) {
    state_ += kStep;
    return static_cast<std::uint32_t>(mix(state_) % bound);
  }

 private:
  static constexpr std::uint64_t kStep = 0x9E3779B97F4A7C15;

  static std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  std::uint64_t state_;
};

std::vector<std::uint32_t> shuffled_indices(std::uint32_t count, Random random) {
  std::vector<std::uint32_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0U);
  for (std::uint32_t left = count; left > 1; --left) {
    std::swap(indices[left - 1], indices[random.below(left)]);
  }
  return indices;
}

void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(problem);
}

}  // namespace

Batcher::Batcher(const ParallelCorpus& corpus, const BatchOptions& options, BatchPosition start)
    : corpus_(&corpus), options_(options) {
  require(options.batch_size >= 1, "--batch_size must be at least 1");
  require(options.num_buckets >= 0, "--num_buckets cannot be negative");
  require(options.src_max_len >= 0, "--src_max_len cannot be negative");
  require(start.epoch >= 0 && start.batch >= 0, "a position in the corpus cannot be negative");
  require(corpus.size() > 0, "an empty corpus has no batches");
  require(corpus.size() <= std::numeric_limits<std::uint32_t>::max(),
          "a corpus can have at most 4,294,967,295 pairs");
  begin_epoch(start.epoch);
  if (start.batch < batches_per_epoch()) {
    position_ = start;
  } else {
    begin_epoch(start.epoch + 1);
  }
}

Batch Batcher::next() {
  const auto index = static_cast<std::size_t>(position_.batch++);
  Batch batch;
  for (std::size_t at = index == 0 ? 0 : ends_[index - 1]; at < ends_[index]; ++at) {
    batch.source.push_back(corpus_->source.sentences[pairs_[at]]);
    batch.target.push_back(corpus_->target.sentences[pairs_[at]]);
  }
  batch.ends_epoch = position_.batch == batches_per_epoch();
  if (batch.ends_epoch) begin_epoch(position_.epoch + 1);
  batch.next = position_;
  return batch;
}

// Shuffled pairs fall into their buckets, and a bucket becomes a batch whenever it is full. What is
// left in the buckets ends the epoch, shortest first.
void Batcher::begin_epoch(std::int64_t epoch) {
  position_ = {epoch, 0};
  pairs_.clear();
  ends_.clear();
  const auto close_batch = [this](std::vector<std::uint32_t>& bucket) {
    pairs_.insert(pairs_.end(), bucket.begin(), bucket.end());
    ends_.push_back(pairs_.size());
    bucket.clear();
  };
  std::map<std::size_t, std::vector<std::uint32_t>> buckets;
  const auto count = static_cast<std::uint32_t>(corpus_->size());
  for (const std::uint32_t pair : shuffled_indices(count, Random(options_.seed, epoch))) {
    std::vector<std::uint32_t>& bucket = buckets[bucket_of(pair)];
    bucket.push_back(pair);
    if (bucket.size() == static_cast<std::size_t>(options_.batch_size)) close_batch(bucket);
  }
  for (auto& entry : buckets) {
    if (!entry.second.empty()) close_batch(entry.second);
  }
}

std::size_t Batcher::bucket_of(std::size_t pair) const {
  const auto last = static_cast<std::size_t>(options_.num_buckets);
  if (last <= 1) return 0;
  const auto limit = static_cast<std::size_t>(options_.src_max_len);
  const std::size_t width = limit > 0 ? (limit + last - 1) / last : kBucketWidthWithoutLimit;
  // The decoder runs one step more than the target has tokens.
  const std::size_t length =
      std::max(corpus_->source.sentences[pair].size(), corpus_->target.sentences[pair].size() + 1);
  return std::min(last, length / width);
}

}  // namespace baton::data
