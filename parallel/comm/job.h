#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "layers/backend/devices.h"
#include "parallel/comm/communicator.h"

namespace baton::parallel {

enum class CommunicatorKind : std::uint8_t { kAuto, kNccl, kGloo, kLocal };

/// Slows the local transport down to a link of this kind. Zero means no limit.
struct EmulatedLink {
  double latency_seconds = 0;
  double bytes_per_second = 0;
};

struct JobOptions {
  int ranks = 1;
  DeviceKind device = DeviceKind::kCpu;
  int threads = 0;               ///< For each CPU rank. Zero shares the cores out.
  GpuOptions gpu;                ///< Each rank fills in its own ordinal.
  std::size_t memory_limit = 0;  ///< Bytes for each rank's device. Zero means none.
  /// If set, this makes each rank's device, in place of the built-in back ends.
  std::function<std::unique_ptr<Device>(int rank)> make_device;

  /// kAuto is NCCL between GPUs and Gloo between CPU ranks, each rank being a process. With kLocal
  /// the ranks are threads. Ranks beyond the number of cards share them.
  CommunicatorKind transport = CommunicatorKind::kAuto;
  /// Cuts one card into this many partitions, of which each rank takes one. Implies kLocal.
  int gpu_partitions = 0;
  EmulatedLink link;  ///< Implies kLocal.

  double stall_seconds = 300;
  /// "host:port" at which rank 0 of a job under a launcher listens, whatever its variables say.
  std::string rendezvous;
  /// The arguments, from argv[0], with which this program starts its other local ranks. They
  /// must lead to this same call of `run_job`, and to no other.
  std::vector<std::string> command;
};

/// This process's place in a job that mpirun, srun, torchrun or `run_job` itself has started.
struct Placement {
  int rank = 0;
  int count = 1;
  int local_rank = 0;
  bool by_launcher = false;  ///< False if `run_job` started it.
};

/// From the environment. Nothing if this process was started on its own, or as a launcher's only
/// task.
std::optional<Placement> placement();

/// Ends a job in which a rank has thrown, died or stalled. It names the rank.
class JobError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Runs `body` on every rank of a job, and returns when all have finished.
///
/// A process that has a `placement` joins that job, whatever `options.ranks` says. Otherwise it
/// becomes rank 0 and starts the rest. If a rank throws, dies or stalls, the whole job ends with an
/// error that names the rank, and no process is left. In a job of one rank, and on rank 0 when it
/// is the first to fail, the exception keeps its type; so it does if rank 0 throws what the first
/// to fail has thrown.
///
/// The error is thrown in rank 0's process alone; the others exit with status 1. If `body` does not
/// come back within a few seconds of a failure, the error is printed and the process exits so too.
void run_job(const JobOptions& options, const std::function<void(Rank&)>& body);

/// Refuses a job whose ranks differ in one of these (name, value) facts, naming it and the ranks.
void require_agreement(Rank& rank, const std::vector<std::pair<std::string, std::string>>& facts);
void require_agreement(Control& control,
                       const std::vector<std::pair<std::string, std::string>>& facts);

}  // namespace baton::parallel
