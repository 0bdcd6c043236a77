#include "parallel/planner/profiling/profile.h"

#include <algorithm>
#include <stdexcept>

namespace baton::parallel {
namespace {

/// The point `share` of the way from one set of times to the other. Beyond `to`, no time falls.
SizeTimes blend(const SizeTimes& from, const SizeTimes& to, double share) {
  const auto mix = [&](double first, double second) {
    const double value = first + share * (second - first);
    return share > 1 ? std::max(value, second) : value;
  };
  const auto mix_passes = [&](const BlockCost& first, const BlockCost& second) {
    return BlockCost{mix(first.forward, second.forward),
                     mix(first.backward_input, second.backward_input),
                     mix(first.backward_weights, second.backward_weights)};
  };
  SizeTimes times;
  for (std::size_t b = 0; b < to.blocks.size(); ++b) {
    times.blocks.push_back(mix_passes(from.blocks.at(b), to.blocks[b]));
  }
  for (const RangeTimes& second : to.ranges) {
    const auto first = std::ranges::find(from.ranges, second.blocks, &RangeTimes::blocks);
    if (first == from.ranges.end()) continue;
    times.ranges.push_back({second.blocks, mix_passes(first->passes, second.passes),
                            mix(first->backward, second.backward)});
  }
  return times;
}

SizeTimes no_time_like(SizeTimes times) {
  std::ranges::fill(times.blocks, BlockCost{});
  for (RangeTimes& range : times.ranges) range = {range.blocks};
  return times;
}

}  // namespace

SizeTimes Profile::times_at(double sentences) const {
  if (sizes.empty()) throw std::logic_error("the profile is empty");
  const auto above = sizes.lower_bound(sentences);
  if (above != sizes.end()) {
    if (above == sizes.begin() || above->first == sentences) return above->second;
    const auto below = std::prev(above);
    return blend(below->second, above->second,
                 (sentences - below->first) / (above->first - below->first));
  }
  // The slope comes from sizes that are well apart, so that noise does not tilt it.
  const auto& [size, times] = *sizes.rbegin();
  const auto beyond_half = sizes.upper_bound(size / 2);
  if (beyond_half == sizes.begin()) return blend(no_time_like(times), times, sentences / size);
  const auto half = std::prev(beyond_half);
  return blend(half->second, times, (sentences - half->first) / (size - half->first));
}

}  // namespace baton::parallel
