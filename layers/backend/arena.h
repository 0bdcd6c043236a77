#pragma once

#include <cstddef>

#include "layers/backend/tensor.h"

namespace baton {

/// Deals out pieces of a block of memory from front to back, and takes them all back at once.
/// The same requests always get the same addresses, which is what lets a graph be replayed.
class Arena {
 public:
  Arena(void* memory, std::size_t capacity);
  virtual ~Arena() = default;
  Arena(const Arena&) = default;
  Arena& operator=(const Arena&) = default;

  /// An arena without memory or limit, for finding sizes. Its addresses must never be followed.
  static Arena measuring();

  /// Tests override this to show a memory checker where each piece ends.
  virtual void* take_bytes(std::size_t bytes);
  Tensor take(DType type, std::int64_t rows, std::int64_t cols);

  /// Gives back everything that was taken after `used()` returned `mark`.
  void rewind(std::size_t mark = 0) { used_ = mark; }
  std::size_t used() const { return used_; }

 private:
  std::byte* memory_;
  std::size_t capacity_;
  std::size_t used_ = 0;
};

}  // namespace baton
