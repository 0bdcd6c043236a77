#pragma once

#include <memory>

#include "layers/backend/device.h"

namespace baton::testing {

/// A CPU device that orders its work as a GPU does: each stream is a queue that a thread works off,
/// late, and only events order one stream after another. It fails the test if it is used from a
/// thread that is not bound to it, or if it is asked to record another device's event.
std::unique_ptr<Device> make_queued_device(int ordinal);

}  // namespace baton::testing
