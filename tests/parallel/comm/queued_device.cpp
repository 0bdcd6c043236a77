#include "tests/parallel/comm/queued_device.h"

#include <gtest/gtest.h>

#include <condition_variable>
#include <cstring>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "layers/backend/devices.h"

namespace baton::testing {
namespace {

thread_local const Device* bound_device = nullptr;

class QueuedEvent final : public Event {
 public:
  explicit QueuedEvent(const Device& device) : owner(device) {}

  bool reached() const override {
    return !point.valid() || point.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  void synchronize() const override {
    if (point.valid()) point.wait();
  }
  double seconds_since(const Event& /*earlier*/) const override {
    throw std::logic_error("queued events are not timed");
  }

  const Device& owner;
  std::shared_future<void> point;
};

class QueuedStream final : public Stream {
 public:
  QueuedStream(const Device& device, Device& cpu)
      : device_(device),
        cpu_stream_(cpu.make_stream(Priority::kLow)),
        worker_([this, &cpu](const std::stop_token& stop) {
          cpu.bind();
          work(stop);
        }) {}

  void copy_bytes(const void* from, void* to, std::size_t bytes) override {
    push([=] { std::memcpy(to, from, bytes); });
  }
  void record(Event& event) override {
    auto& queued = dynamic_cast<QueuedEvent&>(event);
    EXPECT_EQ(&queued.owner, &device_);
    queued.point = present_point();
  }
  void wait(const Event& event) override {
    const std::shared_future<void> point = dynamic_cast<const QueuedEvent&>(event).point;
    if (point.valid()) push([point] { point.wait(); });
  }
  void synchronize() override { present_point().wait(); }

 private:
  void execute(const op::Any& operation) override {
    if (device_.info().partition) {
      EXPECT_FALSE(std::holds_alternative<op::Delay>(operation)) << "a link takes a rank's cores";
    }
    push([this, operation] { cpu_stream_->run(operation); });
  }

  std::shared_future<void> present_point() {
    const auto passed = std::make_shared<std::promise<void>>();
    std::shared_future<void> point = passed->get_future();
    push([passed] { passed->set_value(); });
    return point;
  }

  void push(std::function<void()> task) {
    EXPECT_EQ(bound_device, &device_);
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    wake_.notify_one();
  }

  void work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (wake_.wait(lock, stop, [&] { return !tasks_.empty(); })) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      task();
      lock.lock();
    }
  }

  const Device& device_;
  std::unique_ptr<Stream> cpu_stream_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::function<void()>> tasks_;
  std::jthread worker_;
};

class QueuedDevice final : public Device {
 public:
  QueuedDevice(int ordinal, bool partition) : cpu_(make_cpu_device(1)), info_(cpu_->info()) {
    info_.ordinal = ordinal;
    info_.asynchronous = true;
    info_.partition = partition;
  }

  const DeviceInfo& info() const override { return info_; }
  void bind() override { bound_device = this; }
  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<QueuedStream>(*this, *cpu_);
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override {
    return std::make_unique<QueuedEvent>(*this);
  }
  std::unique_ptr<Device> make_leftover() override {
    return info_.partition ? make_queued_device(info_.ordinal) : nullptr;
  }
  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    return cpu_->lstm_reserve_bytes(shape);
  }

 private:
  std::unique_ptr<Device> cpu_;
  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> make_queued_device(int ordinal) {
  return std::make_unique<QueuedDevice>(ordinal, false);
}

std::unique_ptr<Device> make_queued_partition() {
  return std::make_unique<QueuedDevice>(0, true);
}

}  // namespace baton::testing
