#pragma once

#include <cuda.h>

#include <stdexcept>
#include <string>

#include "layers/backend/cuda/driver/status.h"

namespace baton::cuda {

/// A function of the driver, looked up at run time so that Baton starts on machines without one.
template <typename Signature>
class DriverCall {
 public:
  explicit DriverCall(const char* name) : name_(name) {
    constexpr unsigned kApiVersion = 12040;
    void* address = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &address, kApiVersion, cudaEnableDefault, nullptr),
          name);
    if (address == nullptr) throw std::runtime_error(std::string("the driver lacks ") + name);
    function_ = reinterpret_cast<Signature*>(address);
  }

  template <typename... Arguments>
  void operator()(Arguments... arguments) const {
    if (const CUresult status = function_(arguments...); status != CUDA_SUCCESS) {
      throw std::runtime_error(std::string("CUDA: ") + name_ + " failed with error " +
                               std::to_string(status));
    }
  }

  template <typename... Arguments>
  bool succeeds(Arguments... arguments) const noexcept {
    return function_(arguments...) == CUDA_SUCCESS;
  }

 private:
  const char* name_;
  Signature* function_ = nullptr;
};

}  // namespace baton::cuda
