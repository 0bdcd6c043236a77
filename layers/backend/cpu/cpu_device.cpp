#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "layers/backend/cpu/crowding.h"
#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/runtime/pages.h"
#include "layers/backend/cpu/gemm/multipliers.h"
#include "layers/backend/cpu/runtime/threads.h"
#include "layers/backend/devices.h"
#include "layers/backend/host_stream.h"
#include "layers/backend/stepwise_lstm.h"

namespace baton {
namespace {

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

/// A container may see every core of its host, yet be granted the time of only a few.
int usable_cores() {
  const int cores = omp_get_num_procs();
  std::ifstream file("/sys/fs/cgroup/cpu.max");
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(file >> quota >> period) || period <= 0) return cores;
  return static_cast<int>(std::clamp<std::int64_t>(ceil_div(quota, period), 1, cores));
}

std::size_t usable_memory() {
  const std::size_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream file("/sys/fs/cgroup/memory.max");
  std::size_t limit = 0;
  return file >> limit ? std::min(limit, installed) : installed;
}

/// OpenMP keeps a count for each calling thread, and oneDNN follows it.
void use_threads(int threads) {
  if (omp_get_max_threads() != threads) omp_set_num_threads(threads);
}

class CpuStream final : public HostStream {
 public:
  explicit CpuStream(int threads) : threads_(threads), crowding_(threads) {}

 private:
  void execute(const op::Any& operation) override {
    // One thread may drive several devices.
    use_threads(threads_);
    crowding_.look();
    const cpu::FlushDenormals flush;
    std::visit([this](const auto& known) { perform(known); }, operation);
  }

  template <typename Operation>
  void perform(const Operation& operation) {
    cpu::run(operation);
  }
  void perform(const op::LstmForward& forward) { stepwise::run(*this, forward); }
  void perform(const op::LstmBackward& backward) { stepwise::run(*this, backward); }
  void perform(const op::LstmWeightGradient& gradient) { stepwise::run(*this, gradient); }
  void perform(const op::Delay& delay) {
    std::this_thread::sleep_for(std::chrono::duration<double>(delay.seconds));
  }

  int threads_;
  cpu::CrowdingWatch crowding_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads)
      : info_{.kind = DeviceKind::kCpu,
              .name = processor_name(),
              .cores = threads > 0 ? threads : usable_cores(),
              .memory_bytes = usable_memory(),
              .working_types = {DType::kF32}} {}

  const DeviceInfo& info() const override { return info_; }
  void bind() override { use_threads(info_.cores); }

  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<CpuStream>(info_.cores);
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override { return make_host_event(); }

  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    return stepwise::reserve_bytes(shape);
  }

 private:
  std::byte* acquire(std::size_t bytes) override { return cpu::allocate_pages(bytes); }
  void release(std::byte* memory) override { std::free(memory); }

  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(int threads) {
  cpu::chosen_multiplier();  // A wrong choice fails here, before any work.
  return std::make_unique<CpuDevice>(threads);
}

}  // namespace baton
