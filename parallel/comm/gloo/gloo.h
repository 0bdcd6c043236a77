#pragma once

#include <memory>

#include "parallel/comm/gloo/mesh.h"
#include "parallel/comm/transport.h"

namespace baton::parallel {

std::unique_ptr<Control> make_gloo_control(Mesh& mesh, Liveness& liveness);

/// Moves the tensors of a CPU device between processes.
std::unique_ptr<Transport> make_gloo_transport(Mesh& mesh, Device& device, Liveness& liveness);

}  // namespace baton::parallel
