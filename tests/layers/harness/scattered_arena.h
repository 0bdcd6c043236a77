#pragma once

#include <vector>

#include "layers/backend/arena.h"
#include "tests/layers/harness/backends.h"

namespace baton::testing {

/// NaN in every floating-point type, and -1 as an int.
inline constexpr std::byte kPoison{0xff};

/// Makes each piece an allocation of its own, which starts as kPoison. A memory checker knows only
/// where allocations end, so within an ordinary arena it misses a read past a tensor.
class ScatteredArena final : public Arena {
 public:
  explicit ScatteredArena(Station& station) : Arena(nullptr, 0), station_(station) {}

  void* take_bytes(std::size_t bytes) override;

 private:
  Station& station_;
  std::vector<Buffer> pieces_;
};

}  // namespace baton::testing
