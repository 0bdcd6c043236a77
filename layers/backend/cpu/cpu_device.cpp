#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <thread>
#include <vector>

#include "layers/backend/cpu/crowding.h"
#include "layers/backend/cpu/gemm/multipliers.h"
#include "layers/backend/cpu/int8/packed_weights.h"
#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/packed_lstm.h"
#include "layers/backend/cpu/runtime/pages.h"
#include "layers/backend/cpu/runtime/threads.h"
#include "layers/backend/devices.h"
#include "layers/backend/host_stream.h"
#include "layers/backend/int8.h"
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

/// The int8 copies of weights on one device. Whoever asked for them owns them.
using PackedList = std::vector<std::weak_ptr<const cpu::int8::PackedWeights>>;

class CpuStream final : public HostStream {
 public:
  CpuStream(int threads, std::shared_ptr<const PackedList> packed)
      : threads_(threads), crowding_(threads), packed_(std::move(packed)) {}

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
  void perform(const op::Gemm& product) {
    if (!multiply_packed(product)) cpu::run(product);
  }
  void perform(const op::LstmStep& step) {
    if (!multiply_packed(cpu::product_of(step))) cpu::run(cpu::product_of(step));
    cpu::finish(step);
  }
  void perform(const op::LstmForward& forward) {
    if (!packed_lstm_.run(*this, forward)) stepwise::run(*this, forward);
  }
  void perform(const op::LstmBackward& backward) { stepwise::run(*this, backward); }
  void perform(const op::LstmWeightGradient& gradient) { stepwise::run(*this, gradient); }
  void perform(const op::Delay& delay) {
    std::this_thread::sleep_for(std::chrono::duration<double>(delay.seconds));
  }

  /// False if its weights have no int8 copy.
  bool multiply_packed(const op::Gemm& product) const {
    for (const auto& entry : *packed_) {
      const auto weights = entry.lock();
      if (!weights || !weights->serves(product)) continue;
      weights->multiply(cpu::chosen_multiplier().int8, product);
      return true;
    }
    return false;
  }

  int threads_;
  cpu::CrowdingWatch crowding_;
  cpu::PackedLstm packed_lstm_;
  std::shared_ptr<const PackedList> packed_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads)
      : info_{.kind = DeviceKind::kCpu,
              .name = processor_name(),
              .cores = threads > 0 ? threads : usable_cores(),
              .memory_bytes = usable_memory(),
              .working_types = {DType::kF32},
              .separate_gates = true} {}

  const DeviceInfo& info() const override { return info_; }
  void bind() override { use_threads(info_.cores); }

  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<CpuStream>(info_.cores, packed_);
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override { return make_host_event(); }

  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    return stepwise::reserve_bytes(shape);
  }

  std::shared_ptr<const void> pack(const Tensor& weights, std::int64_t segment) {
    auto copy = std::make_shared<const cpu::int8::PackedWeights>(weights, segment);
    std::erase_if(*packed_, [](const auto& entry) { return entry.expired(); });
    packed_->push_back(copy);
    return copy;
  }

 private:
  std::byte* acquire(std::size_t bytes) override { return cpu::allocate_pages(bytes); }
  void release(std::byte* memory) override { std::free(memory); }

  DeviceInfo info_;
  std::shared_ptr<PackedList> packed_ = std::make_shared<PackedList>();
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(int threads) {
  cpu::chosen_multiplier();  // A wrong choice fails here, before any work.
  return std::make_unique<CpuDevice>(threads);
}

std::shared_ptr<const void> multiply_in_int8(Device& device, const Tensor& weights,
                                             std::int64_t segment) {
  auto* host = dynamic_cast<CpuDevice*>(&device);
  return host != nullptr && cpu::chosen_multiplier().int8 ? host->pack(weights, segment) : nullptr;
}

}  // namespace baton
