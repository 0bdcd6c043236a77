#pragma once

#include <cuda.h>

#include <stdexcept>
#include <string>

#include "layers/backend/cuda/driver/status.h"
#include "layers/backend/gpu/driver_versions.h"

namespace baton::cuda {

/// A function of the driver, looked up at run time so that Baton starts on machines without one.
template <typename Signature>
class DriverCall {
 public:
  explicit DriverCall(const char* name) : name_(name) {
    int installed = 0;
    check(cudaDriverGetVersion(&installed), "cudaDriverGetVersion");
    function_ = reinterpret_cast<Signature*>(gpu::find_driver_function(name, installed, look_up));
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
  static void* look_up(const char* name, int version) {
    void* address = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &address, version, cudaEnableDefault, nullptr),
          name);
    return address;
  }

  const char* name_;
  Signature* function_ = nullptr;
};

}  // namespace baton::cuda
