#pragma once

#include <memory>
#include <string>

#include "parallel/comm/carrier.h"
#include "parallel/comm/vitals.h"

namespace baton::parallel {

/// Moves the tensors of a GPU between processes. Every rank calls this together, with its address
/// and its machine's name. NCCL itself starts only when the first link is opened.
std::unique_ptr<Carrier> make_nccl_carrier(Device& device, Control& control, Vitals& vitals,
                                           const std::string& ip, const std::string& host);

}  // namespace baton::parallel
