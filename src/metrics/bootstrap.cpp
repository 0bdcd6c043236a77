#include "src/metrics/bootstrap.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

namespace baton::metrics {
namespace {

/// The hash of NumPy's SeedSequence, whose multiplier moves on with each use.
class SeedHash {
 public:
  SeedHash(std::uint32_t first, std::uint32_t factor) : multiplier_(first), factor_(factor) {}

  std::uint32_t operator()(std::uint32_t value) {
    value ^= multiplier_;
    value *= multiplier_ *= factor_;
    return value ^ (value >> 16);
  }

 private:
  std::uint32_t multiplier_;
  std::uint32_t factor_;
};

std::array<std::uint64_t, 4> spread_seed(std::uint64_t seed) {
  SeedHash inward(0x43B0D7E5, 0x931E8875);
  std::array pool = {inward(seed), inward(seed >> 32), inward(0), inward(0)};
  for (std::size_t from = 0; from < pool.size(); ++from) {
    for (std::size_t to = 0; to < pool.size(); ++to) {
      if (from == to) continue;
      const std::uint32_t mixed = 0xCA01F9DD * pool[to] - 0x4973F715 * inward(pool[from]);
      pool[to] = mixed ^ (mixed >> 16);
    }
  }
  SeedHash outward(0x8B51F9DD, 0x58F38DED);
  std::array<std::uint32_t, 8> halves{};
  for (std::size_t i = 0; i < halves.size(); ++i) halves[i] = outward(pool[i % pool.size()]);
  return std::bit_cast<std::array<std::uint64_t, 4>>(halves);
}

double mean_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

// The generator is PCG64 (O'Neill 2014).
NumpyChoices::NumpyChoices(std::uint64_t seed) {
  const std::array<std::uint64_t, 4> words = spread_seed(seed);
  increment_ = (Uint128{words[2]} << 64 | words[3]) << 1 | 1;
  advance();
  state_ += Uint128{words[0]} << 64 | words[1];
  advance();
}

void NumpyChoices::advance() {
  constexpr Uint128 kMultiplier = Uint128{0x2360ED051FC65DA4} << 64 | 0x4385DF649FCCF645;
  state_ = state_ * kMultiplier + increment_;
}

std::uint32_t NumpyChoices::next() {
  if (std::exchange(has_spare_, !has_spare_)) return spare_;
  advance();
  const std::uint64_t bits =
      std::rotr(static_cast<std::uint64_t>(state_ >> 64 ^ state_), static_cast<int>(state_ >> 122));
  spare_ = static_cast<std::uint32_t>(bits >> 32);
  return static_cast<std::uint32_t>(bits);
}

// Lemire's method: the few products that would bias the result are drawn again.
std::uint32_t NumpyChoices::below(std::uint32_t bound) {
  while (true) {
    const std::uint64_t product = std::uint64_t{next()} * bound;
    const auto low = static_cast<std::uint32_t>(product);
    if (low >= bound || low >= (0 - bound) % bound) {
      return static_cast<std::uint32_t>(product >> 32);
    }
  }
}

Interval confidence_interval(std::vector<double> scores) {
  std::ranges::sort(scores);
  const std::size_t tail = scores.size() / 40;
  return {mean_of(scores), scores[tail], scores[scores.size() - 1 - tail]};
}

double paired_p_value(std::span<const double> first, std::span<const double> second,
                      double observed) {
  // sacreBLEU counts only larger differences, and so finds that a system differs from itself.
  if (observed == 0) return 1;
  std::vector<double> differences(first.size());
  for (std::size_t i = 0; i < first.size(); ++i) differences[i] = std::abs(first[i] - second[i]);
  const double mean = mean_of(differences);
  const auto larger = std::ranges::count_if(
      differences, [&](double one) { return one - mean > std::abs(observed); });
  return static_cast<double>(larger + 1) / static_cast<double>(differences.size() + 1);
}

}  // namespace baton::metrics
