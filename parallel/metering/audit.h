#pragma once

#include <string>
#include <vector>

#include "parallel/metering/meter.h"

// Puts the readings of all ranks together.

namespace baton::parallel {

/// A reading on its way to rank 0, and back.
std::string to_bytes(const Meter::Reading& reading);
Meter::Reading reading_from(std::string_view bytes);

/// From a reading for each rank of the program. The model has the program's shards.
///
/// A rank cannot tell whether it waits for a link or for a rank that is still computing. So the
/// program is played through with the measured compute and instant links. The waiting that remains
/// is idle time, and the rest is communication.
std::vector<RankUsage> audit(const Program& program, const Model& model,
                             const std::vector<Meter::Reading>& readings);

}  // namespace baton::parallel
