#pragma once

#include <memory>

#include "parallel/comm/carrier.h"
#include "parallel/comm/gloo/mesh.h"

namespace baton::parallel {

std::unique_ptr<Control> make_gloo_control(Mesh& mesh, Vitals& vitals);

/// Moves the tensors of a CPU device between processes.
std::unique_ptr<Carrier> make_gloo_carrier(Mesh& mesh, Device& device, Vitals& vitals);

}  // namespace baton::parallel
