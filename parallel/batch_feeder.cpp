#include "parallel/batch_feeder.h"

#include <fmt/core.h>

#include <stdexcept>

namespace baton::parallel {
namespace {

/// Enough queued updates to cover a pause of the host, such as the recording of a new shape.
constexpr int kStagingBlocks = 8;

void require_within(std::span<const SentencePair> batch, const BatchLimits& limits) {
  if (batch.empty() || std::ssize(batch) > limits.sentences) {
    throw std::invalid_argument(fmt::format("a batch has {} sentences; it must have from 1 to {}",
                                            batch.size(), limits.sentences));
  }
  for (const SentencePair& pair : batch) {
    if (std::ssize(pair.source) > limits.source_words ||
        std::ssize(pair.target) > limits.target_words) {
      throw std::invalid_argument(fmt::format(
          "a sentence pair has {} and {} words, but memory is set aside for {} and {}",
          pair.source.size(), pair.target.size(), limits.source_words, limits.target_words));
    }
  }
}

}  // namespace

BatchFeeder::BatchFeeder(BatchPacker& packer, const BatchLimits& limits, Device& device,
                         Stream& stream, void* block)
    : packer_(packer), limits_(limits), stream_(stream), block_(block) {
  const std::size_t bytes = packer.bytes(packer.largest_shape(limits));
  for (int i = 0; i < (device.info().asynchronous ? kStagingBlocks : 1); ++i) {
    ring_.push_back({device.allocate_host(bytes), device.make_event(false)});
  }
}

BatchShape BatchFeeder::feed(std::span<const SentencePair> batch, const StepInputs& step) {
  require_within(batch, limits_);
  Staging& staging = ring_[next_];
  next_ = (next_ + 1) % ring_.size();
  staging.copied->synchronize();
  const BatchShape shape = packer_.pack(batch, step, staging.host.get());
  stream_.copy_bytes(staging.host.get(), block_, packer_.bytes(shape));
  stream_.record(*staging.copied);
  return shape;
}

}  // namespace baton::parallel
