#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Bootstrap resampling of a test set (Koehn 2004), with sacreBLEU's figures for the same seed.

namespace baton::metrics {

inline constexpr std::uint64_t kSacrebleuSeed = 12345;

/// The numbers of `numpy.random.default_rng(seed).choice(bound)`, which sacreBLEU resamples with.
class NumpyChoices {
 public:
  explicit NumpyChoices(std::uint64_t seed);

  /// From 0 to `bound` - 1.
  std::uint32_t below(std::uint32_t bound);

 private:
  __extension__ using Uint128 = unsigned __int128;

  void advance();
  std::uint32_t next();

  Uint128 state_ = 0;
  Uint128 increment_ = 0;
  std::uint32_t spare_ = 0;  // The other half of the last 64 bits.
  bool has_spare_ = false;
};

/// `score` of the summed statistics of each resample. Systems with as many sentences and the same
/// seed get the same resamples.
template <typename Statistics, typename Score>
std::vector<double> resample_scores(const std::vector<Statistics>& sentences, int resamples,
                                    std::uint64_t seed, const Score& score) {
  NumpyChoices choices(seed);
  const auto count = static_cast<std::uint32_t>(sentences.size());
  std::vector<double> scores(resamples);
  for (double& one : scores) {
    Statistics sum;
    for (std::uint32_t i = 0; i < count; ++i) sum += sentences[choices.below(count)];
    one = score(sum);
  }
  return scores;
}

/// Where 95% of the resampled scores lie.
struct Interval {
  double mean = 0;
  double low = 0;
  double high = 0;

  double half_width() const { return (high - low) / 2; }
};

Interval confidence_interval(std::vector<double> scores);

/// The chance of a difference as large as `observed` between two systems that are equally good.
double paired_p_value(std::span<const double> first, std::span<const double> second,
                      double observed);

}  // namespace baton::metrics
