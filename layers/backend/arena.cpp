#include "layers/backend/arena.h"

#include <fmt/format.h>

#include <limits>

#include "layers/backend/device.h"

namespace baton {

Arena::Arena(void* memory, std::size_t capacity)
    : memory_(static_cast<std::byte*>(memory)), capacity_(capacity) {}

Arena Arena::measuring() {
  alignas(kAlignment) static std::byte origin;
  return {&origin, std::numeric_limits<std::size_t>::max()};
}

void* Arena::take_bytes(std::size_t bytes) {
  const std::size_t padded = round_up(bytes, kAlignment);
  if (padded > capacity_ - used_) {
    throw std::logic_error(fmt::format("an arena of {} bytes is too small for {} more after {}",
                                       capacity_, bytes, used_));
  }
  std::byte* piece = memory_ + used_;
  used_ += padded;
  return piece;
}

Tensor Arena::take(DType type, std::int64_t rows, std::int64_t cols) {
  Tensor tensor = Tensor::dense(nullptr, type, rows, cols);
  tensor.data = take_bytes(tensor.bytes());
  return tensor;
}

}  // namespace baton
