#include "src/doctor/command.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>

#include "parallel/comm/job.h"
#include "parallel/comm/nccl/transport.h"
#include "src/base/console.h"
#include "src/doctor/device_checks.h"
#include "src/doctor/job_checks.h"
#include "src/settings/machine.h"

namespace baton::doctor {
namespace {

using settings::Settings;

/// Enough to try Gloo and the plans.
constexpr int kCpuRanks = 2;

class Examination {
 public:
  explicit Examination(const Settings& settings)
      : settings_(settings), checker_(gpu_model_cases(), settings.threads) {
    if (settings.device == "cpu") {
      census_.why_none = "--device=cpu was given";
    } else {
      ask_for_gpu_queues();
      census_ = find_gpus();
    }
    diagnosis_.why_no_gpu = census_.why_none;
  }

  Diagnosis run(const std::vector<std::string>& command) {
    const parallel::JobOptions job = job_options(command);
    // The ranks that this process starts come here again. It has checked their devices already.
    if (!place_ || place_->by_launcher) {
      find_software();
      check_devices();
    }
    // Under a launcher the other ranks are waiting, whatever has been found here.
    if (place_ || (job.ranks > 1 && diagnosis_.healthy())) {
      report::say(fmt::format("Checking {} ranks together", job.ranks));
      check_job(job, diagnosis_);
    }
    return diagnosis_;
  }

  bool reports() const { return !place_ || place_->rank == 0; }

 private:
  parallel::JobOptions job_options(const std::vector<std::string>& command) const {
    const int usual = census_.count > 0 ? census_.count : kCpuRanks;
    return {.ranks = place_ ? place_->count : settings_.ranks.value_or(usual),
            .device = census_.count > 0 ? DeviceKind::kCuda : DeviceKind::kCpu,
            .threads = 1,
            .gpu = settings::gpu_options(settings_),
            .stall_seconds = settings_.stall_timeout,
            .rendezvous = settings_.rendezvous,
            .command = command};
  }

  void find_software() {
    diagnosis_.libraries = find_gpu_libraries();
#ifdef BATON_HAS_CUDA
    diagnosis_.nccl = parallel::nccl_version();
#endif
    if (census_.count == 0 && settings_.device == "cuda") {
      diagnosis_.checks.push_back(
          {"GPUs", "start", false, census_.why_none,
           "see whether nvidia-smi lists a card, whether CUDA_VISIBLE_DEVICES "
           "hides it, and whether Baton was built with CUDA."});
    }
  }

  void check_devices() {
    const std::string owner = place_ ? fmt::format("rank {}'s ", place_->rank) : "";
    if (census_.count == 0) check_device(*make_cpu_device(settings_.threads), owner + "CPU", {});
    for (int ordinal = 0; ordinal < census_.count; ++ordinal) {
      if (place_ && ordinal != place_->local_rank % census_.count) continue;
      check_gpu(ordinal, fmt::format("{}GPU {}", owner, ordinal));
    }
  }

  void check_gpu(int ordinal, const std::string& subject) {
    try {
      GpuOptions options = settings::gpu_options(settings_);
      options.ordinal = ordinal;
      std::vector<int> peers;
      for (int other = 0; other < census_.count; ++other) {
        if (has_peer_access(ordinal, other)) peers.push_back(other);
      }
      check_device(*make_gpu_device(options), subject, std::move(peers));
    } catch (const std::exception& failure) {
      diagnosis_.checks.push_back({subject, "start", false, failure.what(),
                                   "build Baton again on this machine, with a toolkit that knows "
                                   "the card, or leave it out with CUDA_VISIBLE_DEVICES."});
    }
  }

  void check_device(Device& device, const std::string& subject, std::vector<int> peers) {
    report::say("Checking " + subject);
    diagnosis_.devices.push_back({subject, device.info(), device.free_bytes(), std::move(peers)});
    for (Check& check : checker_.check(device, subject))
      diagnosis_.checks.push_back(std::move(check));
  }

  const Settings& settings_;
  const std::optional<parallel::Placement> place_ = parallel::placement();
  GpuCensus census_;
  DeviceChecker checker_;
  Diagnosis diagnosis_;
};

}  // namespace

void examine(const settings::Request& request, const std::vector<std::string>& command) {
  const Settings settings = request.resolve();
  Examination examination(settings);
  if (!examination.reports()) report::mute();
  const Diagnosis diagnosis = examination.run(command);
  if (!examination.reports()) return;
  report::print(settings.json ? to_json(diagnosis) : describe(diagnosis));
  const auto failed = std::ranges::find(diagnosis.checks, false, &Check::passed);
  if (failed == diagnosis.checks.end()) return;
  throw std::runtime_error(
      fmt::format("{}, {}: {}", failed->subject, failed->name, failed->detail));
}

}  // namespace baton::doctor
