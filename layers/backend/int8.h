#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "layers/backend/device.h"

namespace baton {

/// Rounds values to whole multiples of a scale, from -127 to 127, and returns that scale.
float quantize(std::span<const float> values, std::int8_t* levels);

/// While the result lives, the device computes products `a weights^T` in int8, from a packed copy
/// of the weights as they are now. That includes products with whole segments of their columns.
///
/// Each row of the weights has a scale. Each row of `a` gets one for every `segment` columns, since
/// a layer's input joins vectors of very different sizes.
///
/// Returns null, and changes nothing, unless the device is a CPU with the instructions for it. No
/// stream of the device may be running.
std::shared_ptr<const void> multiply_in_int8(Device& device, const Tensor& weights,
                                             std::int64_t segment);

}  // namespace baton
