#include "layers/backend/cuda/blas.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

namespace baton::cuda {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(
      fmt::format("cuBLAS: {} failed: {}", call, cublasGetStatusString(status)));
}

cudaDataType type_of(const Tensor& tensor) {
  if (tensor.type == DType::kBF16) return CUDA_R_16BF;
  if (tensor.type == DType::kF16) return CUDA_R_16F;
  if (tensor.type == DType::kF32) return CUDA_R_32F;
  throw std::invalid_argument(fmt::format("a GPU does not multiply {}", tensor.describe()));
}

int stride_of(const Tensor& tensor) {
  return static_cast<int>(tensor.rows > 1 ? tensor.stride : std::max(tensor.stride, tensor.cols));
}

cublasOperation_t operation(bool transposed) {
  return transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

void Blas::run(const Queue& queue, void* workspace, const op::Gemm& gemm) {
  const std::lock_guard lock(mutex_);
  if (!handle_) {
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), "cublasCreate");
    handle_.reset(handle);
    check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
          "cublasSetMathMode");
    // Its kernels deal their tiles out beforehand, so a block that had to wait for NCCL's
    // multiprocessors would double their time.
    check(cublasSetSmCountTarget(handle, std::max(queue.cooperative_multiprocessors(), 1)),
          "cublasSetSmCountTarget");
  }
  check(cublasSetStream(handle_.get(), queue.stream), "cublasSetStream");
  check(cublasSetWorkspace(handle_.get(), workspace, kWorkspaceBytes), "cublasSetWorkspace");

  // cuBLAS is column-major, so it is asked for c^T = b^T a^T.
  const auto& [a, b, c, transpose_a, transpose_b, accumulate] = gemm;
  const float one = 1;
  const float keep = accumulate ? 1 : 0;
  const cublasComputeType_t arithmetic =
      queue.tf32 && a.type == DType::kF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  check(cublasGemmEx(handle_.get(), operation(transpose_b), operation(transpose_a),
                     static_cast<int>(c.cols), static_cast<int>(c.rows),
                     static_cast<int>(transpose_a ? a.rows : a.cols), &one, b.data, type_of(b),
                     stride_of(b), a.data, type_of(a), stride_of(a), &keep, c.data, type_of(c),
                     stride_of(c), arithmetic, CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
}

}  // namespace baton::cuda
