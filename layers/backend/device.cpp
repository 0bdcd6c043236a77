#include "layers/backend/device.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace baton {
namespace {

/// Conversions go through a device buffer of at most this many floats.
constexpr std::int64_t kStagingElements = 1 << 20;

std::byte* host_memory(std::size_t bytes) {
  return static_cast<std::byte*>(
      std::aligned_alloc(kAlignment, round_up(std::max<std::size_t>(bytes, 1), kAlignment)));
}

double megabytes(std::size_t bytes) {
  return static_cast<double>(bytes) / 1e6;
}

/// Calls `move(piece of the tensor, fp32 staging of that size, offset)` for each piece.
template <typename Move>
void in_pieces(Device& device, Stream& stream, const Tensor& tensor, const Move& move) {
  const std::int64_t piece = std::min(tensor.size(), kStagingElements);
  const Buffer staging = device.allocate(piece * sizeof(float));
  for (std::int64_t first = 0; first < tensor.size(); first += piece) {
    const std::int64_t count = std::min(piece, tensor.size() - first);
    move(tensor.flat().slice_cols(first, count),
         Tensor::dense(staging.get(), DType::kF32, 1, count), first);
  }
  stream.synchronize();
}

}  // namespace

std::unique_ptr<Graph> Stream::capture(const std::function<void()>& /*work*/) {
  throw std::logic_error("this device cannot capture graphs");
}

void Stream::launch(const Graph& /*graph*/) {
  throw std::logic_error("this device cannot launch graphs");
}

Buffer Device::allocate(std::size_t bytes) {
  const bool allowed = limit_ == 0 || allocated_ + bytes <= limit_;
  std::byte* memory = allowed ? acquire(bytes) : nullptr;
  if (memory == nullptr) {
    throw OutOfMemory(fmt::format(
        "out of memory on {}: {:.1f} MB more is needed, with {:.1f} MB of {:.1f} MB in use",
        info().name, megabytes(bytes), megabytes(allocated_),
        megabytes(allowed ? info().memory_bytes : limit_)));
  }
  peak_ = std::max<std::size_t>(peak_, allocated_ += bytes);
  return {memory, [this, bytes](std::byte* block) {
            release(block);
            allocated_ -= bytes;
          }};
}

Buffer Device::allocate_host(std::size_t bytes) {
  std::byte* memory = host_memory(bytes);
  if (memory == nullptr) {
    throw OutOfMemory(fmt::format("out of host memory: {:.1f} MB is needed", megabytes(bytes)));
  }
  return {memory, [](std::byte* block) { std::free(block); }};
}

std::byte* Device::acquire(std::size_t bytes) {
  return host_memory(bytes);
}

void Device::release(std::byte* memory) {
  std::free(memory);
}

void upload(Device& device, Stream& stream, const float* values, const Tensor& to) {
  if (to.type == DType::kF32) {
    stream.copy_bytes(values, to.flat().data, to.bytes());
    stream.synchronize();
    return;
  }
  in_pieces(device, stream, to, [&](const Tensor& piece, const Tensor& staging, std::int64_t at) {
    stream.copy_bytes(values + at, staging.data, staging.bytes());
    stream.run(op::Copy{.from = staging, .to = piece});
  });
}

void download(Device& device, Stream& stream, const Tensor& from, float* values) {
  if (from.type == DType::kF32) {
    stream.copy_bytes(from.flat().data, values, from.bytes());
    stream.synchronize();
    return;
  }
  in_pieces(device, stream, from, [&](const Tensor& piece, const Tensor& staging, std::int64_t at) {
    stream.run(op::Copy{.from = piece, .to = staging});
    stream.copy_bytes(staging.data, values + at, staging.bytes());
  });
}

}  // namespace baton
