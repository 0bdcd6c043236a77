#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "layers/backend/device.h"

namespace baton::parallel {

/// A recorded point in a stream. Its event is not recorded again while anyone holds the mark.
using Mark = std::shared_ptr<const Event>;

/// Reuses one device's events. It must outlive its marks, which any thread may drop.
class EventPool {
 public:
  explicit EventPool(Device& device) : device_(device) {}

  /// The present point of one of the device's streams, from a thread that is bound to the device.
  Mark mark(Stream& stream) {
    std::unique_ptr<Event> event = take();
    stream.record(*event);
    return std::shared_ptr<Event>(event.release(), [this](Event* used) {
      const std::lock_guard lock(mutex_);
      free_.emplace_back(used);
    });
  }

 private:
  std::unique_ptr<Event> take() {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) return device_.make_event(false);
    std::unique_ptr<Event> event = std::move(free_.back());
    free_.pop_back();
    return event;
  }

  Device& device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Event>> free_;
};

}  // namespace baton::parallel
