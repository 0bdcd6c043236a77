#pragma once

#include <array>
#include <functional>
#include <memory>

#include "layers/backend/device.h"

namespace baton::decode {

/// A block of memory for one stream's work, which is replaced when a larger one is needed.
class GrowingBuffer {
 public:
  enum class Place : std::uint8_t { kDevice, kHost };

  GrowingBuffer(Device& device, Stream& stream, Place place)
      : device_(device), stream_(stream), place_(place) {}

  std::byte* fit(std::size_t bytes);
  void release();
  std::byte* get() const { return buffer_.get(); }
  std::size_t bytes() const { return bytes_; }
  /// How often the block has been given up.
  int moves() const { return moves_; }

 private:
  Device& device_;
  Stream& stream_;
  Place place_;
  Buffer buffer_;
  std::size_t bytes_ = 0;
  int moves_ = 0;
};

/// Two blocks of host memory that take turns, so that the host can use one while the stream copies
/// to or from the other.
class DoubleBuffer {
 public:
  DoubleBuffer(Device& device, Stream& stream);

  /// Gives each block at least this size. What they held may be lost.
  void fit(std::size_t bytes);
  /// Returns a turn's block, once the stream has passed its last copy.
  std::byte* await(int turn);
  /// `copy` queues a copy to or from a turn's block.
  void pass(int turn, const std::function<void(std::byte*)>& copy);

 private:
  std::byte* block(int turn) const;

  Stream& stream_;
  GrowingBuffer buffer_;
  std::array<std::unique_ptr<Event>, 2> copied_;
};

}  // namespace baton::decode
