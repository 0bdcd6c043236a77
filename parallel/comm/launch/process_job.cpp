#include "parallel/comm/launch/process_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "parallel/comm/checked_communicator.h"
#include "parallel/comm/gloo/gloo.h"
#include "parallel/comm/launch/supervisor.h"
#include "parallel/comm/machines.h"
#include "parallel/comm/nccl/transport.h"
#include "parallel/comm/rank_devices.h"

namespace baton::parallel {
namespace {

/// Gloo writes to sockets in a way that would kill this process for a peer's death.
class IgnoreBrokenPipes {
 public:
  IgnoreBrokenPipes() {
    struct sigaction ignore {};
    ignore.sa_handler = SIG_IGN;
    sigaction(SIGPIPE, &ignore, &previous_);
  }
  ~IgnoreBrokenPipes() { sigaction(SIGPIPE, &previous_, nullptr); }
  IgnoreBrokenPipes(const IgnoreBrokenPipes&) = delete;
  IgnoreBrokenPipes& operator=(const IgnoreBrokenPipes&) = delete;

 private:
  struct sigaction previous_ {};
};

Launch plan_launch(const JobOptions& options, const std::optional<Launch>& joined) {
  if (!joined) {
    std::random_device random;
    return {
        .place = {.count = options.ranks},
        .one_machine = true,
        .token = fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random())};
  }
  Launch launch = *joined;
  if (launch.place.by_launcher && !options.rendezvous.empty()) {
    set_rendezvous(launch, options.rendezvous);
    launch.one_machine = false;
  }
  if (!launch.one_machine && launch.host.empty()) {
    throw std::invalid_argument(
        "this job may span machines, and its launcher does not say where rank 0 is: "
        "give --rendezvous=HOST:PORT, or set MASTER_ADDR");
  }
  return launch;
}

/// All that a rank holds in a job of processes.
class Member {
 public:
  void set_up(const JobOptions& options, const Launch& launch, Supervisor& supervisor) {
    Liveness& liveness = supervisor.liveness();
    const std::string ip = supervisor.join();
    mesh_ = std::make_unique<Mesh>(supervisor, liveness, ip);
    control_ = make_gloo_control(*mesh_, liveness);
    require_agreement(*control_,
                      {{"the device", options.device == DeviceKind::kCuda ? "cuda" : "cpu"}});

    const std::vector<std::string> hosts = control_->all_gather(host_name());
    place_ = launch.place;
    const auto own = hosts.begin() + place_.rank;
    if (!launch.knows_local_rank) place_.local_rank = std::count(hosts.begin(), own, *own);
    device_ = make_rank_device(options, place_, std::count(hosts.begin(), hosts.end(), *own));
    device_->bind();

    communicator_ = std::make_unique<CheckedCommunicator>(
        make_transport(liveness, ip, *own), *device_, *control_, liveness, options.stall_seconds);
  }

  Rank rank() { return {place_.rank, place_.count, *device_, *communicator_, *control_}; }
  void finish() { communicator_->finish(); }

 private:
  std::unique_ptr<Transport> make_transport(Liveness& liveness,
                                            [[maybe_unused]] const std::string& ip,
                                            [[maybe_unused]] const std::string& host) {
#ifdef BATON_HAS_CUDA
    if (device_->info().kind == DeviceKind::kCuda) {
      return make_nccl_transport(*device_, *control_, liveness, ip, host);
    }
#endif
    return make_gloo_transport(*mesh_, *device_, liveness);
  }

  Placement place_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Mesh> mesh_;
  std::unique_ptr<Control> control_;
  std::unique_ptr<CheckedCommunicator> communicator_;
};

}  // namespace

void run_processes(const JobOptions& options, const std::optional<Launch>& joined,
                   const std::function<void(Rank&)>& body) {
  const Launch launch = plan_launch(options, joined);
  const IgnoreBrokenPipes ignore_broken_pipes;
  const std::unique_ptr<Supervisor> supervisor =
      launch.place.rank == 0 ? lead(launch, options) : follow(launch, options);
  {
    // Its links stay open until a failure has been reported, or the others would report theirs
    // first.
    Member member;
    try {
      member.set_up(options, launch, *supervisor);
      Rank rank = member.rank();
      body(rank);
      member.finish();
      supervisor->finish();
    } catch (...) {
      supervisor->fail(std::current_exception());
    }
  }
  supervisor->leave();
}

}  // namespace baton::parallel
