#include "layers/backend/host_stream.h"

#include <chrono>
#include <cstring>

namespace baton {
namespace {

class HostEvent final : public Event {
 public:
  void mark() { time_ = std::chrono::steady_clock::now(); }
  bool reached() const override { return true; }
  void synchronize() const override {}
  double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(time_ - dynamic_cast<const HostEvent&>(earlier).time_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point time_;
};

}  // namespace

void HostStream::copy_bytes(const void* from, void* to, std::size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

void HostStream::record(Event& event) {
  dynamic_cast<HostEvent&>(event).mark();
}

std::unique_ptr<Event> make_host_event() {
  return std::make_unique<HostEvent>();
}

}  // namespace baton
