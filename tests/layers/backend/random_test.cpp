#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "layers/backend/step_data.h"

namespace baton {
namespace {

// Keys are fixed, so these tests give the same result every time. A sound generator stays within
// this many standard deviations.
constexpr double kDeviations = 4.5;

/// All that a dropout mask depends on.
struct Place {
  int seed = 1;
  int step = 0;
  int site = 0;
  int sentence = 0;
  int position = 0;
  int unit = 0;
};

float factor_at(const Place& place, float rate) {
  const StepInputs step{random::key_for(place.seed, random::Use::kDropout, place.step)};
  const std::int32_t sentence = place.sentence;
  const Dropout dropout{rate, &step, &sentence, 1, static_cast<std::uint32_t>(place.site)};
  return dropout.row(place.position)(place.unit);
}

/// How many standard deviations the share of places where `holds` lies from `chance`.
double surprise(double chance, const std::function<bool(const Place&)>& holds) {
  constexpr int kCount = 1 << 16;
  int hits = 0;
  for (int i = 0; i < kCount; ++i) {
    hits += holds({1, i >> 14, 0, i >> 10 & 15, i >> 6 & 15, i & 63}) ? 1 : 0;
  }
  return std::abs(hits - chance * kCount) / std::sqrt(kCount * chance * (1 - chance));
}

TEST(Dropout, DropsAtItsRateAndScalesTheRest) {
  for (const float rate : {0.01F, 0.2F, 0.5F, 0.9F}) {
    const auto dropped = [=](const Place& place) { return factor_at(place, rate) == 0; };
    const auto scaled = [=](const Place& place) {
      return factor_at(place, rate) == 1 / (1 - rate);
    };
    EXPECT_LT(surprise(rate, dropped), kDeviations) << rate;
    EXPECT_LT(surprise(1 - rate, scaled), kDeviations) << rate;
  }
}

TEST(Dropout, IsIndependentAlongEveryCoordinate) {
  constexpr float kRate = 0.3F;
  int index = 0;
  for (int Place::*coordinate : {&Place::seed, &Place::step, &Place::site, &Place::sentence,
                                 &Place::position, &Place::unit}) {
    for (const int distance : {1, 2, 16, 512}) {
      const auto both_dropped = [&](const Place& place) {
        Place moved = place;
        moved.*coordinate += distance;
        return factor_at(place, kRate) == 0 && factor_at(moved, kRate) == 0;
      };
      EXPECT_LT(surprise(kRate * kRate, both_dropped), kDeviations)
          << "coordinate " << index << ", distance " << distance;
    }
    ++index;
  }
}

TEST(Dropout, DoesNotConfuseSentencesWithPositions) {
  const auto agree = [](Place place) {
    place.sentence += 16;
    Place swapped = place;
    std::swap(swapped.sentence, swapped.position);
    return factor_at(place, 0.5F) == factor_at(swapped, 0.5F);
  };
  EXPECT_LT(surprise(0.5, agree), kDeviations);
}

TEST(Dropout, FollowsTheSentenceIntoAnyBatchOrSlice) {
  const StepInputs step{random::key_for(1, random::Use::kDropout, 0)};
  const std::array<std::int32_t, 3> sentences{7, 2, 9};
  const Dropout dropout{0.5F, &step, sentences.data(), 3};
  for (int unit = 0; unit < 64; ++unit) {
    EXPECT_EQ(dropout.from(4, 10).row(2 * 3 + 1)(unit),
              factor_at({.sentence = 2, .position = 6, .unit = 10 + unit}, 0.5F));
  }
}

TEST(Dropout, KeepsEverythingWithoutReadingAPointerWhenOff) {
  for (int unit = 0; unit < 64; ++unit) EXPECT_EQ(Dropout{}.row(5)(unit), 1);
}

constexpr int kDraws = 100'000;

std::vector<double> draws(random::Distribution distribution) {
  std::vector<double> values(kDraws);
  for (int i = 0; i < kDraws; ++i) values[i] = random::draw(distribution, 99, i);
  return values;
}

/// Checks the range, and the counts in equal bins against a cumulative distribution function.
void expect_distribution(const std::vector<double>& values, double limit,
                         const std::function<double(double)>& below) {
  constexpr int kBins = 20;
  std::array<int, kBins> counts{};
  for (const double value : values) {
    ASSERT_LT(std::abs(value), limit);
    ++counts.at(static_cast<int>((value / limit + 1) / 2 * kBins));
  }
  for (int bin = 0; bin < kBins; ++bin) {
    const auto edge = [&](int index) { return below(limit * (2.0 * index / kBins - 1)); };
    const double expected = kDraws * (edge(bin + 1) - edge(bin)) / (edge(kBins) - edge(0));
    EXPECT_NEAR(counts.at(bin), expected, kDeviations * std::sqrt(expected)) << "bin " << bin;
  }
}

TEST(Draw, IsUniform) {
  expect_distribution(draws(random::Distribution::kUniform), 1, [](double x) { return x; });
}

TEST(Draw, IsNormalWithinTwoDeviations) {
  expect_distribution(draws(random::Distribution::kTruncatedNormal), 2,
                      [](double x) { return std::erf(x / std::sqrt(2.0)); });
}

TEST(Draw, NeighboursAreUncorrelated) {
  const std::vector<double> values = draws(random::Distribution::kUniform);
  const double sum = std::inner_product(values.begin() + 1, values.end(), values.begin(), 0.0);
  EXPECT_LT(std::abs(sum), kDeviations * std::sqrt(kDraws) / 3);
}

TEST(Gumbel, SamplesFromTheSoftmax) {
  const std::array<double, 3> chances{0.1, 0.6, 0.3};
  std::array<int, 3> wins{};
  for (int i = 0; i < kDraws; ++i) {
    const auto rank = [&](int word) {
      return std::log(chances.at(word)) + random::gumbel(random::derive(5, i), word);
    };
    const int better = rank(1) > rank(0) ? 1 : 0;
    ++wins.at(rank(2) > rank(better) ? 2 : better);
  }
  for (int word = 0; word < 3; ++word) {
    const double expected = chances.at(word) * kDraws;
    EXPECT_NEAR(wins.at(word), expected, kDeviations * std::sqrt(expected));
  }
}

}  // namespace
}  // namespace baton
