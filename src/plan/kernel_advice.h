#pragma once

#include <string>

#include "parallel/planner/profiling/workload.h"
#include "src/settings/settings.h"

namespace baton::plan {

/// Says which fused kernels a run of this plan misses on such a device, and which near settings or
/// which card would have them. Empty if it misses none, on the CPU, and with --lstm_kernels=cudnn.
///
/// It knows none of the kernels' rules. It runs the model, and variants of it, on a modelled card,
/// and looks at what `gpu::choose` has picked.
std::string advise_on_kernels(const settings::Settings& settings,
                              const parallel::Workload& workload, const DeviceInfo& device,
                              const parallel::Plan& plan);

}  // namespace baton::plan
