#pragma once

#include <memory>

#include "layers/backend/device.h"

namespace baton::reference {

/// A back end that follows ops.h word for word, in float64 and plain loops. It shares no
/// arithmetic with the real ones. Its working type is kF64, but it reads and writes any type.
std::unique_ptr<Device> make_device();

}  // namespace baton::reference
