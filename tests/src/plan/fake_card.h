#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "layers/backend/devices.h"
#include "layers/backend/gpu/kernel_choice.h"
#include "layers/backend/host_stream.h"

namespace baton::testing {

/// Calls itself a GPU of 16 GiB with ordinal 0, and computes on one CPU thread.
class FakeCard final : public Device {
 public:
  static constexpr std::size_t kBytes = std::size_t{16} << 30;

  explicit FakeCard(std::string uuid)
      : info_{.kind = DeviceKind::kCuda,
              .name = "a fake card",
              .cores = 1,
              .memory_bytes = kBytes,
              .compute_capability = 86,
              .working_types = {DType::kF32},
              .uuid = std::move(uuid)} {}

  const DeviceInfo& info() const override { return info_; }
  void bind() override { cpu_->bind(); }
  std::unique_ptr<Stream> make_stream(Priority priority) override {
    return std::make_unique<FakeStream>(cpu_->make_stream(priority), *this);
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override { return make_host_event(); }
  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    return cpu_->lstm_reserve_bytes(shape) + (lstm == LstmKernels::kMixed ? extra_cudnn_bytes : 0);
  }
  std::size_t free_bytes() const override { return Device::free_bytes() - held_by_others; }

  gpu::KernelRecord* kernel_record() override { return has_choice ? &record_ : nullptr; }
  void use_lstm_kernels(LstmKernels kernels) override { lstm = kernels; }

  bool has_choice = false;
  LstmKernels lstm = LstmKernels::kAuto;
  std::size_t extra_cudnn_bytes = 0;  ///< In each layer's reserve.
  std::size_t held_by_others = 0;
  /// Called after each operation, whose results it may spoil.
  std::function<void(const op::Any&)> after_operation;

 private:
  class FakeStream final : public HostStream {
   public:
    FakeStream(std::unique_ptr<Stream> cpu, const FakeCard& card)
        : cpu_(std::move(cpu)), card_(card) {}

   private:
    void execute(const op::Any& operation) override {
      cpu_->run(operation);
      if (card_.after_operation) card_.after_operation(operation);
    }

    std::unique_ptr<Stream> cpu_;
    const FakeCard& card_;
  };

  std::unique_ptr<Device> cpu_ = make_cpu_device(1);
  DeviceInfo info_;
  gpu::KernelRecord record_;
};

}  // namespace baton::testing
