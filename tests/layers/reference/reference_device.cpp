#include "tests/layers/reference/reference_device.h"

#include <chrono>
#include <thread>

#include "layers/backend/host_stream.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {
namespace {

class ReferenceStream final : public HostStream {
  void execute(const op::Any& operation) override {
    std::visit([](const auto& known) { perform(known); }, operation);
  }

  template <typename Operation>
  static void perform(const Operation& operation) {
    reference::run(operation);
  }
  static void perform(const op::Delay& delay) {
    std::this_thread::sleep_for(std::chrono::duration<double>(delay.seconds));
  }
};

class ReferenceDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  void bind() override {}
  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<ReferenceStream>();
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override { return make_host_event(); }
  std::size_t lstm_reserve_bytes(const LstmShape& shape) override { return reserve_bytes(shape); }

 private:
  DeviceInfo info_{.name = "the reference", .cores = 1, .working_types = {DType::kF64}};
};

}  // namespace

std::unique_ptr<Device> make_device() {
  return std::make_unique<ReferenceDevice>();
}

}  // namespace baton::reference
