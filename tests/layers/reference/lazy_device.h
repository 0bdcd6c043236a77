#pragma once

#include <memory>

#include "layers/backend/device.h"

namespace baton::reference {

/// The reference back end behind streams that behave like a GPU's at its least helpful: work runs
/// only when something waits for it. Work that no event orders runs late, or never.
std::unique_ptr<Device> make_lazy_device();

}  // namespace baton::reference
