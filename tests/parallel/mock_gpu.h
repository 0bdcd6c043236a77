#pragma once

#include <atomic>
#include <memory>

#include "layers/backend/device.h"

namespace baton::parallel::fixtures {

/// Behaves as a GPU may, with the arithmetic of a host device.
///
/// Work is put off until something waits for it, so a missing wait gives a wrong result. Graphs
/// replay the operations exactly as they were captured. Fresh memory is full of NaNs.
class MockGpu final : public Device {
 public:
  explicit MockGpu(std::unique_ptr<Device> arithmetic, bool partition = false);

  const DeviceInfo& info() const override { return info_; }
  void bind() override {}
  std::unique_ptr<Stream> make_stream(Priority priority) override;
  std::unique_ptr<Event> make_event(bool timed) override;
  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    return arithmetic_->lstm_reserve_bytes(shape);
  }

  /// Runs an operation at once.
  void perform(const op::Any& operation);

  std::atomic<int> allocations = 0;
  std::atomic<int> background_streams = 0;  ///< Made with a low priority.
  std::atomic<int> stream_synchronizations = 0;
  std::atomic<int> direct_operations = 0;  ///< Outside a graph, but for the batch's copy.
  std::atomic<int> captures = 0;
  std::atomic<int> launches = 0;
  std::atomic<int> live_graphs = 0;
  std::atomic<int> timed_records = 0;
  /// The next gradient of an LSTM layer's weights gets an infinity.
  std::atomic<bool> overflow = false;
  /// Whether it accepts fused::Loop, and how many it has.
  bool fuses_loops = false;
  std::atomic<int> fused_loops = 0;

 private:
  std::byte* acquire(std::size_t bytes) override;

  std::unique_ptr<Device> arithmetic_;
  std::unique_ptr<Stream> stream_;
  DeviceInfo info_;
};

}  // namespace baton::parallel::fixtures
