#include "parallel/batch_feeder.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "layers/length_classes.h"

namespace baton::parallel {
namespace {

/// Enough queued updates to cover a pause of the host, such as the recording of a new shape.
constexpr int kStagingBlocks = 32;

void require_within(std::span<const SentencePair> batch, const BatchLimits& limits) {
  if (batch.empty() || std::ssize(batch) > limits.sentences) {
    throw std::invalid_argument(fmt::format("a batch has {} sentences; it must have from 1 to {}",
                                            batch.size(), limits.sentences));
  }
  std::size_t longest = 0;
  for (const SentencePair& pair : batch) {
    longest = std::max({longest, pair.source.size(), pair.target.size() + 1});
    if (std::ssize(pair.source) > limits.source_words ||
        std::ssize(pair.target) > limits.target_words) {
      throw std::invalid_argument(fmt::format(
          "a sentence pair has {} and {} words, but memory is set aside for {} and {}",
          pair.source.size(), pair.target.size(), limits.source_words, limits.target_words));
    }
  }
  if (limits.positions == 0) return;
  const int most = sentences_within(limits.positions, padded_length(static_cast<int>(longest)));
  if (std::ssize(batch) > most) {
    throw std::invalid_argument(fmt::format(
        "a batch has {} sentences of up to {} positions, but memory is set aside for {}",
        batch.size(), longest, most));
  }
}

}  // namespace

BatchFeeder::BatchFeeder(BatchPacker& packer, const BatchLimits& limits, Device& device,
                         Stream& stream, void* block)
    : packer_(packer), limits_(limits), stream_(stream), block_(block) {
  const std::size_t bytes = round_up(packer.bytes(packer.largest_shape(limits)), kAlignment);
  const int blocks = device.info().asynchronous ? kStagingBlocks : 1;
  pinned_ = device.allocate_host(blocks * bytes);
  for (int i = 0; i < blocks; ++i) {
    ring_.push_back({pinned_.get() + i * bytes, device.make_event(false)});
  }
}

BatchShape BatchFeeder::pack(std::span<const SentencePair> batch, const StepInputs& step) {
  require_within(batch, limits_);
  ring_[next_].copied->synchronize();
  return packer_.pack(batch, step, ring_[next_].host);
}

void BatchFeeder::send(const BatchShape& shape) {
  stream_.copy_bytes(ring_[next_].host, block_, packer_.bytes(shape));
  stream_.record(*ring_[next_].copied);
  next_ = (next_ + 1) % ring_.size();
}

}  // namespace baton::parallel
