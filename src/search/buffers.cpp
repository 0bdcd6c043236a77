#include "src/search/buffers.h"

namespace baton::decode {

void GrowingBuffer::release() {
  if (buffer_) stream_.synchronize();
  buffer_.reset();
  bytes_ = 0;
  ++moves_;
}

std::byte* GrowingBuffer::fit(std::size_t bytes) {
  if (bytes <= bytes_) return get();
  release();
  // Pinning host memory is slow, so that block is given room to spare.
  const std::size_t size = place_ == Place::kHost ? 2 * bytes : bytes;
  buffer_ = place_ == Place::kHost ? device_.allocate_host(size) : device_.allocate(size);
  bytes_ = size;
  return get();
}

DoubleBuffer::DoubleBuffer(Device& device, Stream& stream)
    : stream_(stream), buffer_(device, stream, GrowingBuffer::Place::kHost) {
  for (auto& event : copied_) event = device.make_event(false);
}

void DoubleBuffer::fit(std::size_t bytes) {
  buffer_.fit(copied_.size() * round_up(bytes, kAlignment));
}

std::byte* DoubleBuffer::block(int turn) const {
  return buffer_.get() + turn % copied_.size() * (buffer_.bytes() / copied_.size());
}

std::byte* DoubleBuffer::await(int turn) {
  copied_[turn % copied_.size()]->synchronize();
  return block(turn);
}

void DoubleBuffer::pass(int turn, const std::function<void(std::byte*)>& copy) {
  copy(block(turn));
  stream_.record(*copied_[turn % copied_.size()]);
}

}  // namespace baton::decode
