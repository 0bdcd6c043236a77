#include "data/batches/batcher.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <map>
#include <stdexcept>
#include <utility>

#include "data/base/random.h"
#include "data/base/shares.h"
#include "data/batches/noise.h"
#include "data/subwords/piece_sampler.h"

namespace baton::data {
namespace {

constexpr std::size_t kBucketWidthWithoutLimit = 10;

void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(problem);
}

/// The pairs as one epoch has them.
class EpochText {
 public:
  struct Pair {
    std::span<const std::int32_t> source;
    std::span<const std::int32_t> target;

    /// The decoder runs one step more than the target has tokens.
    std::size_t length() const { return std::max(source.size(), target.size() + 1); }
  };

  EpochText(const ParallelCorpus& corpus, const BatchOptions& options, std::int64_t epoch,
            std::span<const std::uint32_t> drawn)
      : corpus_(corpus),
        options_(options),
        drawn_(drawn),
        random_(options.seed, epoch),
        noise_random_(random_.fork(-2)) {}

  /// Random numbers follow the place in `drawn`, so a pair that comes twice varies too. The result
  /// lasts until the next call.
  Pair at(std::size_t place) {
    Pair pair{corpus_.source.sentences[drawn_[place]], corpus_.target.sentences[drawn_[place]]};
    if (options_.noise) draw_noise(pair, place);
    // The sampler has prepared only the corpus's own words, so a noisy side is not sampled too.
    pair.source = noisy_.source.empty() ? sample(pair.source, options_.source, 2 * place, source_)
                                        : noisy_.source;
    pair.target = noisy_.target.empty()
                      ? sample(pair.target, options_.target, 2 * place + 1, target_)
                      : noisy_.target;
    return pair;
  }

 private:
  void draw_noise(const Pair& pair, std::size_t place) {
    options_.noise->draw(pair.source, pair.target,
                         noise_random_.fork(static_cast<std::int64_t>(place)), noisy_);
    if (std::ssize(noisy_.source) > options_.source.longest ||
        std::ssize(noisy_.target) > options_.target.longest) {
      noisy_ = {};
    }
  }

  std::span<const std::int32_t> sample(std::span<const std::int32_t> best, const Sampling& sampling,
                                       std::size_t index, std::vector<std::int32_t>& room) const {
    if (!sampling.sampler) return best;
    sampling.sampler->draw(best, random_.fork(static_cast<std::int64_t>(index)), room);
    return std::ssize(room) <= sampling.longest ? room : best;
  }

  const ParallelCorpus& corpus_;
  const BatchOptions& options_;
  std::span<const std::uint32_t> drawn_;
  Random random_;
  Random noise_random_;
  NoisyPair noisy_;
  std::vector<std::int32_t> source_;
  std::vector<std::int32_t> target_;
};

/// The bucket, or the index of the class, for a pair of this length.
std::size_t group_of(std::size_t length, const BatchOptions& options) {
  if (!options.classes.empty()) {
    const auto found = std::ranges::lower_bound(options.classes, static_cast<int>(length), {},
                                                &LengthClass::length);
    require(found != options.classes.end(), "a pair is longer than the longest class of batches");
    return found - options.classes.begin();
  }
  const auto last = static_cast<std::size_t>(options.num_buckets);
  if (last <= 1) return 0;
  const auto limit = static_cast<std::size_t>(options.src_max_len);
  const std::size_t width = limit > 0 ? (limit + last - 1) / last : kBucketWidthWithoutLimit;
  return std::min(last, length / width);
}

}  // namespace

struct Batcher::Epoch {
  std::vector<std::uint32_t> drawn;  ///< The epoch's pairs, as indices into the corpus.
  std::vector<std::uint32_t> pairs;  ///< Places in `drawn`, batch after batch.
  std::vector<std::size_t> ends;     ///< For each batch, the offset in `pairs` just past it.

  void add_batch(std::span<const std::uint32_t> batch) {
    pairs.insert(pairs.end(), batch.begin(), batch.end());
    ends.push_back(pairs.size());
  }
  std::span<const std::uint32_t> batch(std::size_t index) const {
    const std::size_t begin = index == 0 ? 0 : ends[index - 1];
    return std::span(pairs).subspan(begin, ends[index] - begin);
  }
};

/// Deals one epoch on a thread of its own.
class Batcher::Dealing {
 public:
  Dealing(const ParallelCorpus& corpus, BatchOptions options, std::int64_t epoch)
      : corpus_(corpus),
        options_(std::move(options)),
        epoch_(epoch),
        result_(std::async(std::launch::async, [this] { return deal(); })) {}
  ~Dealing() { abandoned_ = true; }
  Dealing(const Dealing&) = delete;
  Dealing& operator=(const Dealing&) = delete;

  std::shared_ptr<const Epoch> result() const { return result_.get(); }

 private:
  using Pairs = std::vector<std::uint32_t>;

  std::shared_ptr<const Epoch> deal() const {
    Pairs drawn = draw_epoch(options_.parts, options_.seed, epoch_);
    Pairs groups(drawn.size());
    in_shares(
        groups.size(), options_.threads, [&](std::size_t, std::size_t begin, std::size_t end) {
          EpochText text(corpus_, options_, epoch_, drawn);
          for (std::size_t pair = begin; pair < end && !abandoned_; ++pair) {
            groups[pair] = static_cast<std::uint32_t>(group_of(text.at(pair).length(), options_));
          }
        });
    if (abandoned_) return nullptr;
    const Pairs order = shuffled_indices(groups.size(), Random(options_.seed, epoch_));
    Epoch epoch =
        options_.classes.empty() ? into_buckets(order, groups) : into_classes(order, groups);
    epoch.drawn = std::move(drawn);
    return std::make_shared<const Epoch>(std::move(epoch));
  }

  // As in tensorflow/nmt, a bucket becomes a batch whenever it is full. What is left in the buckets
  // ends the epoch, shortest first.
  Epoch into_buckets(const Pairs& order, const Pairs& groups) const {
    Epoch epoch;
    std::map<std::size_t, Pairs> buckets;
    for (const std::uint32_t pair : order) {
      Pairs& bucket = buckets[groups[pair]];
      bucket.push_back(pair);
      if (std::ssize(bucket) < options_.batch_size) continue;
      epoch.add_batch(bucket);
      bucket.clear();
    }
    for (const auto& entry : buckets) {
      if (!entry.second.empty()) epoch.add_batch(entry.second);
    }
    return epoch;
  }

  // A class fills its last batch up with shorter pairs, so only one batch of an epoch is not full.
  Epoch into_classes(const Pairs& order, const Pairs& groups) const {
    std::vector<Pairs> classes(options_.classes.size());
    for (const std::uint32_t pair : order) classes[groups[pair]].push_back(pair);
    Epoch sorted;
    for (; !classes.empty(); classes.pop_back()) {
      sorted.pairs.insert(sorted.pairs.end(), classes.back().begin(), classes.back().end());
    }
    for (std::size_t at = 0; at < order.size(); sorted.ends.push_back(at)) {
      at = std::min(order.size(), at + options_.classes[groups[sorted.pairs[at]]].sentences);
    }
    Epoch epoch;
    const Random random = Random(options_.seed, epoch_).fork(-1);
    for (const std::uint32_t index : shuffled_indices(sorted.ends.size(), random)) {
      epoch.add_batch(sorted.batch(index));
    }
    return epoch;
  }

  const ParallelCorpus& corpus_;
  const BatchOptions options_;
  const std::int64_t epoch_;
  std::atomic<bool> abandoned_ = false;
  // It is the last member, because its destructor waits for the thread that uses the others.
  std::shared_future<std::shared_ptr<const Epoch>> result_;
};

Batcher::Batcher(const ParallelCorpus& corpus, const BatchOptions& options, BatchPosition start)
    : corpus_(&corpus), options_(options) {
  require(options.batch_size >= 1, "--batch_size must be at least 1");
  require(options.num_buckets >= 0, "--num_buckets cannot be negative");
  require(options.src_max_len >= 0, "--src_max_len cannot be negative");
  require(start.epoch >= 0 && start.batch >= 0, "a position in the corpus cannot be negative");
  require(corpus.size() > 0, "an empty corpus has no batches");
  require(corpus.size() <= std::numeric_limits<std::uint32_t>::max(),
          "a corpus can have at most 4,294,967,295 pairs");
  if (options.parts.empty()) options_.parts = {{corpus.size(), corpus.size()}};
  upcoming_ = std::make_shared<Dealing>(corpus, options_, start.epoch);
  begin_epoch(start.epoch);
  if (start.batch < batches_per_epoch()) {
    position_ = start;
  } else {
    begin_epoch(start.epoch + 1);
  }
}

std::int64_t Batcher::batches_per_epoch() const {
  return std::ssize(epoch_->ends);
}

Batch Batcher::next() {
  EpochText text(*corpus_, options_, position_.epoch, epoch_->drawn);
  Batch batch;
  for (const std::uint32_t place : epoch_->batch(position_.batch++)) {
    const EpochText::Pair pair = text.at(place);
    batch.source.push_back(pair.source);
    batch.target.push_back(pair.target);
  }
  batch.ends_epoch = position_.batch == batches_per_epoch();
  if (batch.ends_epoch) begin_epoch(position_.epoch + 1);
  batch.next = position_;
  return batch;
}

void Batcher::begin_epoch(std::int64_t epoch) {
  position_ = {epoch, 0};
  epoch_ = upcoming_->result();
  upcoming_ = std::make_shared<Dealing>(*corpus_, options_, epoch + 1);
}

}  // namespace baton::data
