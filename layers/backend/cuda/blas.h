#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "layers/backend/cuda/driver/status.h"
#include "layers/backend/cuda/kernels/kernels.h"

namespace baton::cuda {

/// cuBLAS, for all streams of one device. It starts at the first GEMM, which takes a while.
class Blas {
 public:
  /// Each stream needs this much of its own, so that GEMMs can run side by side.
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

  void run(const Queue& queue, void* workspace, const op::Gemm& gemm);

  /// See `SharedGemmKernels`.
  void share_kernels(bool share) { shares_kernels_ = share; }

 private:
  using Kernel = std::optional<cublasLtMatmulAlgo_t>;

  /// The kernel of a typical GEMM of this one's class, if it has a class.
  Kernel shared_kernel(const Queue& queue, const op::Gemm& gemm);

  std::atomic<bool> shares_kernels_ = false;
  /// By the typical rows, the types of the factors and of the result, and whether it is added to.
  std::map<std::tuple<std::int64_t, DType, DType, bool>, Kernel> shared_kernels_;
  std::mutex mutex_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace baton::cuda
