#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parallel/comm/job.h"
#include "parallel/runtime/executor.h"
#include "src/settings/settings.h"

// From what the settings ask for to what this machine will run. Each function reports where the
// two differ, and throws std::invalid_argument for a request that makes no sense.

namespace baton::settings {

GpuOptions gpu_options(const Settings& settings);

/// The devices on offer. `command` is the program's arguments, with which more ranks are started.
parallel::JobOptions job_options(const Settings& settings, std::vector<std::string> command);

/// One device, for work that needs no job.
std::unique_ptr<Device> open_device(const Settings& settings);

/// With --precision=tf32 that is fp32, on a device that has `gpu_options`.
DType choose_precision(const Settings& settings, const DeviceInfo& device);

/// Refuses a file that cannot be run, or a strategy that is impossible, on `ranks` devices.
/// Returns the plan in the file, if --plan names one.
std::optional<parallel::Plan> check_plan_flags(const Settings& settings, const Model& model,
                                               const BatchLimits& limits, int ranks);

parallel::TrainingOptions training_options(const Settings& settings, const DeviceInfo& device,
                                           const BatchLimits& limits);

/// In bytes, for each rank. Zero is none.
std::size_t memory_limit(const Settings& settings);

/// For work on text: --threads, or else the cores, up to a number that pays.
int text_threads(const Settings& settings);

/// Before a job starts: checks that there is a plan for it, and starts no rank that is sure to
/// idle.
void fit_job_to_plan(parallel::JobOptions& job, const Settings& settings, const Model& model,
                     const BatchLimits& limits);

/// Such as "NVIDIA H100 (compute capability 9.0, native code), bf16".
std::string describe(const DeviceInfo& device, const Settings& settings);

}  // namespace baton::settings
