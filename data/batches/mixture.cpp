#include "data/batches/mixture.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/base/random.h"

namespace baton::data {

void apportion(std::span<MixturePart> parts, std::span<const double> weights) {
  double pairs = 0;
  for (const MixturePart& part : parts) pairs += static_cast<double>(part.size);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  // Rounding the running sum keeps the epoch's length exact.
  double weight = 0;
  std::size_t dealt = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    weight += weights[i];
    parts[i].drawn = static_cast<std::size_t>(std::llround(weight / total * pairs)) - dealt;
    dealt += parts[i].drawn;
  }
}

std::vector<std::uint32_t> draw_epoch(std::span<const MixturePart> parts, std::uint64_t seed,
                                      std::int64_t epoch) {
  std::vector<std::uint32_t> pairs;
  std::uint32_t first = 0;
  for (const MixturePart& part : parts) {
    std::uint64_t at = static_cast<std::uint64_t>(epoch) * part.drawn;
    for (std::size_t left = part.drawn; left > 0;) {
      const std::size_t offset = at % part.size;
      const std::size_t count = std::min(left, part.size - offset);
      if (count == part.size) {
        // A whole pass needs no order of its own, since the epoch is shuffled afterwards.
        for (std::uint32_t pair = 0; pair < count; ++pair) pairs.push_back(first + pair);
      } else {
        const Random random =
            Random(seed, -1).fork(first).fork(static_cast<std::int64_t>(at / part.size));
        const std::vector<std::uint32_t> pass = shuffled_indices(part.size, random);
        for (std::size_t i = 0; i < count; ++i) pairs.push_back(first + pass[offset + i]);
      }
      at += count;
      left -= count;
    }
    first += static_cast<std::uint32_t>(part.size);
  }
  return pairs;
}

}  // namespace baton::data
