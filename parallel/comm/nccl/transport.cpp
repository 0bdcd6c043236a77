#include "parallel/comm/nccl/transport.h"

#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <nccl.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <filesystem>
#include <map>
#include <set>
#include <thread>

#include "parallel/comm/event_pool.h"
#include "parallel/comm/fault_reporter.h"
#include "parallel/comm/network/nccl_settings.h"
#include "parallel/comm/timing.h"

namespace baton::parallel {
namespace {

using Kind = Transfer::Kind;

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(fmt::format("{} failed: {}", call, cudaGetErrorString(status)));
}

/// Passes ncclInProgress, which any call on a non-blocking communicator may return.
void check(ncclResult_t status, const Group& ranks) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  const std::string detail = ncclGetLastError(nullptr);
  std::string text = fmt::format("NCCL failed between {}: {}. {}", name_ranks(ranks),
                                 ncclGetErrorString(status), detail);
  if (status == ncclSystemError) {
    std::error_code unknown;  // The space then reads as the largest number.
    text += shared_memory_remedy(detail, std::filesystem::space("/dev/shm", unknown).available);
    if (blames_shared_memory(detail)) throw std::runtime_error(text);
  }
  throw LinkError(text);
}

/// Whether the communicator has finished its latest call. Throws if it has failed.
bool settled(ncclComm_t comm, const Group& ranks) {
  ncclResult_t state = ncclSuccess;
  check(ncclCommGetAsyncError(comm, &state), ranks);
  check(state, ranks);
  return state == ncclSuccess;
}

ncclDataType_t nccl_type(DType type) {
  switch (type) {
    case DType::kF32:
      return ncclFloat32;
    case DType::kBF16:
      return ncclBfloat16;
    case DType::kF16:
      return ncclFloat16;
    case DType::kF64:
      return ncclFloat64;
    case DType::kI32:
      return ncclInt32;
  }
  throw std::logic_error("unknown type");
}

/// Collectives work in place. For sends and receives, `comm` holds all ranks.
ncclResult_t issue(const Transfer& transfer, const Tensor& tensor, ncclComm_t comm,
                   cudaStream_t stream) {
  const ncclDataType_t type = nccl_type(tensor.type);
  const Tensor own = transfer.collective() ? transfer.part(transfer.position) : Tensor();
  switch (transfer.kind) {
    case Kind::kSend:
      return ncclSend(tensor.data, tensor.size(), type, transfer.peer(), comm, stream);
    case Kind::kReceive:
      return ncclRecv(tensor.data, tensor.size(), type, transfer.peer(), comm, stream);
    case Kind::kAllReduce:
      return ncclAllReduce(tensor.data, tensor.data, tensor.size(), type, ncclSum, comm, stream);
    case Kind::kReduceScatter:
      return ncclReduceScatter(tensor.data, own.data, own.size(), type, ncclSum, comm, stream);
    case Kind::kAllGather:
      return ncclAllGather(own.data, tensor.data, own.size(), type, comm, stream);
  }
  return ncclInvalidArgument;
}

/// All transfers go on one stream, so communicators never run side by side, which could deadlock.
class NcclTransport final : public Transport {
 public:
  NcclTransport(Device& device, Control& control, Liveness& liveness)
      : device_(device),
        control_(control),
        liveness_(liveness),
        everyone_(all_ranks(liveness.count())),
        events_(device),
        stream_(device.make_stream(Priority::kHigh)),
        watchdog_([this](const std::stop_token& done) { watch(done); }) {}

  // Aborting, unlike destroying, waits for no peer. After a good job nothing is left to abort.
  ~NcclTransport() override {
    watchdog_ = std::jthread();
    halt();
  }

  std::string name() const override { return "nccl"; }
  double seconds_to_open() const override { return 60; }
  void open_pairs() override { open_group(everyone_); }

  void open_group(const Group& group) override {
    if (!opened_.insert(group).second) return;
    const ncclUniqueId id = share_id(group);
    if (!contains(group, liveness_.rank())) return;

    const std::lock_guard lock(mutex_);
    require_alive();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    // Each of NCCL's CTAs holds a multiprocessor for as long as it waits for its peer.
    if (const int budget = device_.info().nccl_cores; budget > 0) config.maxCTAs = budget;
    ncclComm_t& comm = comms_[group];
    check(ncclCommInitRankConfig(&comm, static_cast<int>(group.size()), id,
                                 position_in(group, liveness_.rank()), &config),
          group);
    settle(comm, group);
  }

  void close_links() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    // To a watchdog that still looked, a peer's abort would be a broken link.
    control_.all_gather({});
    const std::lock_guard lock(mutex_);
    abort_all();
    opened_.clear();
    closing_ = false;
  }

  Completion start(const Transfer& transfer, Stream& after) override {
    const std::lock_guard lock(mutex_);
    require_alive();
    const Mark ready = events_.mark(after);
    stream_->wait(*ready);
    if (transfer.bytes() > 0) launch(transfer);
    const Mark done = events_.mark(*stream_);
    in_flight_.push_back({transfer.ranks, ready, done});
    return [done](Stream& stream) { stream.wait(*done); };
  }

  void drain() override { stream_->synchronize(); }

  void halt() noexcept override {
    const std::lock_guard lock(mutex_);
    halted_ = true;
    abort_all();
  }

 private:
  struct InFlight {
    Group ranks;
    Mark ready;
    Mark done;
  };

  void abort_all() {
    // An abort waits for the device, on which another communicator's kernel may be stuck until its
    // own abort, so all run at once.
    std::vector<std::jthread> aborts;
    for (const auto& entry : std::exchange(comms_, {})) {
      if (entry.second == nullptr) continue;
      aborts.emplace_back([ordinal = device_.info().ordinal, comm = entry.second] {
        // The communicator is given up either way, so there is nothing to do about an error.
        if (cudaSetDevice(ordinal) == cudaSuccess) ncclCommAbort(comm);
      });
    }
  }

  /// Each group has an id of its own: a non-blocking split behaves differently between versions.
  ncclUniqueId share_id(const Group& group) {
    ncclUniqueId id{};
    if (liveness_.rank() == group[0]) check(ncclGetUniqueId(&id), group);
    const std::string bytes = control_.all_gather({id.internal, sizeof id.internal}).at(group[0]);
    bytes.copy(id.internal, sizeof id.internal);
    return id;
  }

  void require_alive() const {
    liveness_.check();
    if (halted_) throw LinkError("a transfer was broken off");
  }

  void launch(const Transfer& transfer) {
    ncclComm_t comm = comms_.at(transfer.collective() ? transfer.ranks : everyone_);
    auto* stream = static_cast<cudaStream_t>(stream_->native());
    check(ncclGroupStart(), transfer.ranks);
    ncclResult_t issued = ncclSuccess;
    for (const Tensor& tensor : transfer.tensors) {
      if (tensor.size() > 0) issued = issue(transfer, tensor, comm, stream);
      if (issued != ncclSuccess && issued != ncclInProgress) break;
    }
    const ncclResult_t ended = ncclGroupEnd();  // Also after an error.
    check(issued, transfer.ranks);
    check(ended, transfer.ranks);
    // Until then the kernel is not on the stream, and an event recorded there would be too early.
    settle(comm, transfer.ranks);
  }

  void settle(ncclComm_t comm, const Group& ranks) {
    // A launch takes microseconds, and opening a communicator takes seconds.
    const Clock::time_point spin_until = Clock::now() + std::chrono::milliseconds(2);
    while (!settled(comm, ranks)) {
      liveness_.check();
      if (Clock::now() < spin_until) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    }
  }

  /// NCCL has no time-out, and its kernels wait for a dead peer for ever unless they are aborted.
  void watch(const std::stop_token& done) {
    try {
      device_.bind();
      // Or asking about an event would spoil a graph that the rank's thread is capturing.
      cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
      check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
      while (sleep_a_tick(done) && !liveness_.failure().stop_requested()) inspect();
    } catch (const std::exception& error) {
      liveness_.report_broken_link(error.what());
    }
    // An aborted transfer leaves wrong values. By now every call that could hand them on throws.
    while (!liveness_.failure().stop_requested()) {
      if (!sleep_a_tick(done)) return;
    }
    halt();
  }

  void inspect() {
    const std::lock_guard lock(mutex_);
    for (const auto& [group, comm] : comms_) {
      if (comm != nullptr && !closing_) settled(comm, group);
    }
    while (!in_flight_.empty() && in_flight_.front().done->reached()) {
      in_flight_.pop_front();
      liveness_.progress();
    }
    const bool waiting = !in_flight_.empty() && in_flight_.front().ready->reached();
    liveness_.set_device_waiting(waiting ? in_flight_.front().ranks : Group());
  }

  Device& device_;
  Control& control_;
  Liveness& liveness_;
  Group everyone_;
  std::set<Group> opened_;
  EventPool events_;
  std::unique_ptr<Stream> stream_;
  std::mutex mutex_;  ///< One thread at a time may use a communicator.
  std::map<Group, ncclComm_t> comms_;
  std::deque<InFlight> in_flight_;
  bool halted_ = false;
  bool closing_ = false;
  std::jthread watchdog_;
};

std::string bus_id(const Device& device) {
  std::array<char, 32> id{};
  check(cudaDeviceGetPCIBusId(id.data(), id.size(), device.info().ordinal),
        "cudaDeviceGetPCIBusId");
  return id.data();
}

}  // namespace

std::string nccl_version() {
  int number = 0;
  if (ncclGetVersion(&number) != ncclSuccess) return "";
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

std::unique_ptr<Transport> make_nccl_transport(Device& device, Control& control, Liveness& liveness,
                                               const std::string& ip, const std::string& host) {
  const bool shared = any_card_is_shared(control.all_gather(host + "/" + bus_id(device)));
  if (shared && liveness.rank() == 0) {
    print_notice(
        "some ranks share a GPU, so NCCL joins the ranks through sockets. That is correct, but "
        "slow.");
  }
  for (const Variable& variable : nccl_variables(liveness.rank(), ip, shared)) {
    if (setenv(variable.name.c_str(), variable.value.c_str(), variable.overrides_user) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot set " + variable.name);
    }
  }
  return std::make_unique<NcclTransport>(device, control, liveness);
}

}  // namespace baton::parallel
