#pragma once

#include <memory>

#include "layers/backend/device.h"

namespace baton::testing {

/// A CPU device that orders its work as a GPU does: each stream is a queue that a thread works off,
/// late, and only events order one stream after another. It fails the test if it is used from a
/// thread that is not bound to it, or if it is asked to record another device's event.
std::unique_ptr<Device> make_queued_device(int ordinal);

/// The same as a partition of a card. It also fails the test if a delay runs on it, and not on the
/// cores that are left over.
std::unique_ptr<Device> make_queued_partition();

}  // namespace baton::testing
