#include "parallel/runtime/batch_feeder.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "layers/model/length_classes.h"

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
  if (!device.info().asynchronous) return;
  landing_ = device.allocate(bytes);
  landing_free_ = device.make_event(false);
  bus_ = device.make_stream(Priority::kHigh);
}

BatchShape BatchFeeder::pack(std::span<const SentencePair> batch, const StepInputs& step) {
  require_within(batch, limits_);
  ring_[next_].copied->synchronize();
  return packer_.pack(batch, step, ring_[next_].host);
}

void BatchFeeder::send(const BatchShape& shape) {
  const Staging& staging = ring_[next_];
  next_ = (next_ + 1) % ring_.size();
  const std::size_t bytes = packer_.bytes(shape);
  if (!bus_) {
    stream_.copy_bytes(staging.host, block_, bytes);
    return;
  }
  bus_->wait(*landing_free_);
  bus_->copy_bytes(staging.host, landing_.get(), bytes);
  bus_->record(*staging.copied);

  // An operation, since a copy engine would cost the stream two changes of engine.
  const auto ints = static_cast<std::int64_t>(bytes / sizeof(std::int32_t));
  stream_.wait(*staging.copied);
  stream_.run(op::Copy{.from = Tensor::dense(landing_.get(), DType::kI32, 1, ints),
                       .to = Tensor::dense(block_, DType::kI32, 1, ints)});
  stream_.record(*landing_free_);
}

}  // namespace baton::parallel
