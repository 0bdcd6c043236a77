#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace baton::data {

/// One of several corpora that lie end to end in a `ParallelCorpus`.
struct MixturePart {
  std::size_t size = 0;   ///< Its pairs.
  std::size_t drawn = 0;  ///< How many an epoch takes from it, which may be more than it has.
};

/// Divides an epoch, which is as long as all the corpora together, in the weights' proportions.
void apportion(std::span<MixturePart> parts, std::span<const double> weights);

/// The pairs of one epoch, corpus after corpus. Each corpus is read in shuffled passes that run on
/// from epoch to epoch, so no pair comes again before all the others have come.
std::vector<std::uint32_t> draw_epoch(std::span<const MixturePart> parts, std::uint64_t seed,
                                      std::int64_t epoch);

}  // namespace baton::data
