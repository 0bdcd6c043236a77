#include "tests/layers/reference/lazy_device.h"

#include <deque>

#include "tests/layers/reference/reference_device.h"

namespace baton::reference {
namespace {

class Queue {
 public:
  void add(std::function<void()> work) { waiting_.push_back(std::move(work)); }
  std::size_t added() const { return done_ + waiting_.size(); }
  std::size_t done() const { return done_; }

  void run_until(std::size_t count) {
    for (; done_ < count; ++done_, waiting_.pop_front()) waiting_.front()();
  }

 private:
  std::deque<std::function<void()>> waiting_;
  std::size_t done_ = 0;
};

struct LazyEvent final : Event {
  bool reached() const override { return queue->done() >= count; }
  void synchronize() const override { queue->run_until(count); }
  double seconds_since(const Event& /*earlier*/) const override {
    throw std::logic_error("the lazy device keeps no time");
  }

  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
  std::size_t count = 0;
};

class LazyStream final : public Stream {
 public:
  explicit LazyStream(Stream& worker) : worker_(worker) {}

  void copy_bytes(const void* from, void* to, std::size_t bytes) override {
    queue_->add([&worker = worker_, from, to, bytes] { worker.copy_bytes(from, to, bytes); });
  }
  void record(Event& event) override {
    auto& point = dynamic_cast<LazyEvent&>(event);
    point.queue = queue_;
    point.count = queue_->added();
  }
  void wait(const Event& event) override {
    queue_->add([point = dynamic_cast<const LazyEvent&>(event)] { point.synchronize(); });
  }
  void synchronize() override { queue_->run_until(queue_->added()); }

 private:
  void execute(const op::Any& operation) override {
    queue_->add([&worker = worker_, operation] { worker.run(operation); });
  }

  Stream& worker_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

class LazyDevice final : public Device {
 public:
  LazyDevice() { info_.asynchronous = true; }

  const DeviceInfo& info() const override { return info_; }
  void bind() override {}
  std::unique_ptr<Stream> make_stream(Priority /*priority*/) override {
    return std::make_unique<LazyStream>(*worker_);
  }
  std::unique_ptr<Event> make_event(bool /*timed*/) override {
    return std::make_unique<LazyEvent>();
  }
  std::size_t lstm_reserve_bytes(const LstmShape& shape) override {
    return prompt_->lstm_reserve_bytes(shape);
  }

 private:
  std::unique_ptr<Device> prompt_ = make_device();
  std::unique_ptr<Stream> worker_ = prompt_->make_stream(Priority::kHigh);
  DeviceInfo info_ = prompt_->info();
};

}  // namespace

std::unique_ptr<Device> make_lazy_device() {
  return std::make_unique<LazyDevice>();
}

}  // namespace baton::reference
