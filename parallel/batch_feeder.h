#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layers/batch_packer.h"

namespace baton::parallel {

/// Moves each batch to one fixed place on the device, through a ring of pinned blocks, so that the
/// host can run a few updates ahead.
class BatchFeeder {
 public:
  /// `block` has room for the largest batch within the limits.
  BatchFeeder(BatchPacker& packer, const BatchLimits& limits, Device& device, Stream& stream,
              void* block);

  /// Queues the copy behind the updates before it. Throws std::invalid_argument, having queued
  /// nothing, if the batch is empty or lies outside the limits.
  BatchShape feed(std::span<const SentencePair> batch, const StepInputs& step);

 private:
  struct Staging {
    Buffer host;
    std::unique_ptr<Event> copied;
  };

  BatchPacker& packer_;
  BatchLimits limits_;
  Stream& stream_;
  void* block_;
  std::vector<Staging> ring_;
  std::size_t next_ = 0;
};

}  // namespace baton::parallel
