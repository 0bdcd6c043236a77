#include "tests/layers/harness/scattered_arena.h"

namespace baton::testing {

void* ScatteredArena::take_bytes(std::size_t bytes) {
  std::byte* const piece = pieces_.emplace_back(station_.device->allocate(bytes)).get();
  if (bytes == 0) return piece;
  const std::vector<std::byte> poison(bytes, kPoison);
  station_.stream->copy_bytes(poison.data(), piece, bytes);
  station_.stream->synchronize();
  return piece;
}

}  // namespace baton::testing
