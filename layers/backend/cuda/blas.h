#pragma once

#include <cublas_v2.h>

#include <mutex>

#include "layers/backend/cuda/driver/status.h"
#include "layers/backend/cuda/kernels/kernels.h"

namespace baton::cuda {

/// cuBLAS, for all streams of one device. It starts at the first GEMM, which takes a while.
class Blas {
 public:
  /// Each stream needs this much of its own, so that GEMMs can run side by side.
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

  void run(const Queue& queue, void* workspace, const op::Gemm& gemm);

 private:
  std::mutex mutex_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace baton::cuda
