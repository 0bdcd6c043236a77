#pragma once

#include <memory>
#include <string>

#include "parallel/comm/liveness.h"
#include "parallel/comm/transport.h"

namespace baton::parallel {

/// Of the library that is loaded, such as "2.28.9". Only in a build with CUDA.
std::string nccl_version();

/// Moves the tensors of a GPU between processes. Every rank calls this together, with its address
/// and its machine's name. NCCL itself starts only when the first link is opened.
std::unique_ptr<Transport> make_nccl_transport(Device& device, Control& control, Liveness& liveness,
                                               const std::string& ip, const std::string& host);

}  // namespace baton::parallel
