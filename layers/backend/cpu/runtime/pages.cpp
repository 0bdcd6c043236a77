#include "layers/backend/cpu/runtime/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "layers/backend/device.h"

namespace baton::cpu {

std::byte* allocate_pages(std::size_t bytes) {
  const bool huge = bytes >= kHugePageBytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePageBytes : kAlignment, std::max(bytes, kAlignment)) !=
      0) {
    return nullptr;
  }
  // It is only advice, and ordinary pages will do.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

}  // namespace baton::cpu
