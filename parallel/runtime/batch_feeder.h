#pragma once

#include <memory>
#include <span>
#include <vector>

#include "layers/model/batch_packer.h"

namespace baton::parallel {

/// Moves each batch to one fixed place on the device, through a ring of pinned blocks, so that the
/// host can run a few updates ahead.
///
/// On a GPU a batch crosses the bus during the update before it, into a second block. Between the
/// updates there is then only a copy within the device.
class BatchFeeder {
 public:
  /// `block` has room for the largest batch within the limits.
  BatchFeeder(BatchPacker& packer, const BatchLimits& limits, Device& device, Stream& stream,
              void* block);

  /// Readies a batch in host memory. Throws std::invalid_argument if it is empty or lies outside
  /// the limits.
  BatchShape pack(std::span<const SentencePair> batch, const StepInputs& step);
  /// Queues the copy of the batch last packed, behind the updates before it.
  void send(const BatchShape& shape);

 private:
  struct Staging {
    std::byte* host = nullptr;
    std::unique_ptr<Event> copied;
  };

  BatchPacker& packer_;
  BatchLimits limits_;
  Stream& stream_;
  void* block_;
  Buffer pinned_;
  std::vector<Staging> ring_;
  std::size_t next_ = 0;

  // Only on an asynchronous device.
  Buffer landing_;
  std::unique_ptr<Event> landing_free_;
  std::unique_ptr<Stream> bus_;
};

}  // namespace baton::parallel
