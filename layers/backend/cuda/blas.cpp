#include "layers/backend/cuda/blas.h"

#include <cublasLt.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>

#include "layers/backend/gpu/geometry.h"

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

cublasComputeType_t arithmetic_of(const Queue& queue, const op::Gemm& gemm) {
  return queue.tf32 && gemm.a.type == DType::kF32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                  : CUBLAS_COMPUTE_32F;
}

/// A GEMM as cuBLASLt takes it, which lets the caller choose the kernel.
class Matmul {
 public:
  Matmul(cublasHandle_t handle, const Queue& queue, const op::Gemm& gemm)
      : handle_(reinterpret_cast<cublasLtHandle_t>(handle)), gemm_(gemm) {
    check(cublasLtMatmulDescInit(&product_, arithmetic_of(queue, gemm), CUDA_R_32F),
          "cublasLtMatmulDescInit");
    set(CUBLASLT_MATMUL_DESC_TRANSA, operation(gemm.transpose_b));
    set(CUBLASLT_MATMUL_DESC_TRANSB, operation(gemm.transpose_a));
    set(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, std::max(queue.cooperative_multiprocessors(), 1));
  }

  /// The best of cuBLAS's suggestions that can run without thread block clusters.
  std::optional<cublasLtMatmulAlgo_t> kernel_without_clusters() {
    cublasLtMatmulPreferenceOpaque_t wishes;
    check(cublasLtMatmulPreferenceInit(&wishes), "cublasLtMatmulPreferenceInit");
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(&wishes, name, &value, sizeof value),
            "cublasLtMatmulPreferenceSetAttribute");
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, Blas::kWorkspaceBytes);
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(gemm_.b));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(gemm_.a));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(gemm_.c));
    wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(gemm_.c));

    std::array<cublasLtMatmulHeuristicResult_t, 8> suggestions{};
    int count = 0;
    if (cublasLtMatmulAlgoGetHeuristic(handle_, &product_, &b_, &a_, &c_, &c_, &wishes,
                                       suggestions.size(), suggestions.data(),
                                       &count) != CUBLAS_STATUS_SUCCESS) {
      return std::nullopt;
    }
    for (cublasLtMatmulHeuristicResult_t& suggestion : std::span(suggestions).first(count)) {
      if (drop_clusters(suggestion.algo)) return suggestion.algo;
    }
    return std::nullopt;
  }

  bool can_run(const cublasLtMatmulAlgo_t& kernel) {
    cublasLtMatmulHeuristicResult_t needs;
    return cublasLtMatmulAlgoCheck(handle_, &product_, &b_, &a_, &c_, &c_, &kernel, &needs) ==
               CUBLAS_STATUS_SUCCESS &&
           needs.workspaceSize <= Blas::kWorkspaceBytes;
  }

  void run(const cublasLtMatmulAlgo_t& kernel, cudaStream_t stream, void* workspace) {
    const float one = 1;
    const float keep = gemm_.accumulate ? 1 : 0;
    check(cublasLtMatmul(handle_, &product_, &one, gemm_.b.data, &b_, gemm_.a.data, &a_, &keep,
                         gemm_.c.data, &c_, gemm_.c.data, &c_, &kernel, workspace,
                         Blas::kWorkspaceBytes, stream),
          "cublasLtMatmul");
  }

 private:
  static cublasLtMatrixLayoutOpaque_t layout_of(const Tensor& tensor) {
    cublasLtMatrixLayoutOpaque_t layout;
    check(cublasLtMatrixLayoutInit(&layout, type_of(tensor), tensor.cols, tensor.rows,
                                   stride_of(tensor)),
          "cublasLtMatrixLayoutInit");
    return layout;
  }

  static std::uint32_t alignment_of(const Tensor& tensor) {
    constexpr std::uintptr_t kMost = 256;
    return 1U << std::countr_zero(reinterpret_cast<std::uintptr_t>(tensor.data) | kMost);
  }

  void set(cublasLtMatmulDescAttributes_t name, std::int32_t value) {
    check(cublasLtMatmulDescSetAttribute(&product_, name, &value, sizeof value),
          "cublasLtMatmulDescSetAttribute");
  }

  /// Returns whether the kernel can run that way.
  bool drop_clusters(cublasLtMatmulAlgo_t& kernel) {
    const std::uint16_t shape = CUBLASLT_CLUSTER_SHAPE_1x1x1;
    check(cublasLtMatmulAlgoConfigSetAttribute(&kernel, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID,
                                               &shape, sizeof shape),
          "cublasLtMatmulAlgoConfigSetAttribute");
    return can_run(kernel);
  }

  cublasLtHandle_t handle_;
  const op::Gemm& gemm_;
  cublasLtMatmulDescOpaque_t product_{};
  cublasLtMatrixLayoutOpaque_t a_ = layout_of(gemm_.a);
  cublasLtMatrixLayoutOpaque_t b_ = layout_of(gemm_.b);
  cublasLtMatrixLayoutOpaque_t c_ = layout_of(gemm_.c);
};

}  // namespace

Blas::Kernel Blas::shared_kernel(const Queue& queue, const op::Gemm& gemm) {
  if (gemm.transpose_a || !gemm.transpose_b || size_of(gemm.a.type) != 2 ||
      !gpu::aligned(gpu::kChunk, {gemm.a, gemm.b, gemm.c})) {
    return std::nullopt;
  }
  constexpr std::int64_t kCols = 2048;
  constexpr std::int64_t kDepth = 512;
  const std::int64_t rows = gemm.c.rows <= 1024 ? 256 : 8192;
  const auto [entry, is_new] =
      shared_kernels_.try_emplace({rows, gemm.a.type, gemm.c.type, gemm.accumulate});
  if (is_new) {
    // Only the address's alignment matters, and this is the least that the class has.
    void* const address = std::bit_cast<void*>(std::uintptr_t{16});
    const op::Gemm typical{.a = Tensor::dense(address, gemm.a.type, rows, kDepth),
                           .b = Tensor::dense(address, gemm.b.type, kCols, kDepth),
                           .c = Tensor::dense(address, gemm.c.type, rows, kCols),
                           .transpose_b = true,
                           .accumulate = gemm.accumulate};
    entry->second = Matmul(handle_.get(), queue, typical).kernel_without_clusters();
  }
  return entry->second;
}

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
  // Hopper's kernels take 3 to 5 ms each to load.
  if (shares_kernels_ && queue.architecture >= 90) {
    Matmul matmul(handle_.get(), queue, gemm);
    const Kernel kernel = shared_kernel(queue, gemm);
    if (kernel && matmul.can_run(*kernel)) return matmul.run(*kernel, queue.stream, workspace);
  }
  // A cluster needs its multiprocessors side by side. NCCL's lie scattered among them, so the last
  // large clusters would find no room, and run as a second wave.
  if (queue.nccl_multiprocessors > 0 && queue.architecture >= 90) {
    Matmul matmul(handle_.get(), queue, gemm);
    if (const auto kernel = matmul.kernel_without_clusters()) {
      return matmul.run(*kernel, queue.stream, workspace);
    }
  }
  check(cublasSetStream(handle_.get(), queue.stream), "cublasSetStream");
  check(cublasSetWorkspace(handle_.get(), workspace, kWorkspaceBytes), "cublasSetWorkspace");

  // cuBLAS is column-major, so it is asked for c^T = b^T a^T.
  const auto& [a, b, c, transpose_a, transpose_b, accumulate] = gemm;
  const float one = 1;
  const float keep = accumulate ? 1 : 0;
  check(cublasGemmEx(handle_.get(), operation(transpose_b), operation(transpose_a),
                     static_cast<int>(c.cols), static_cast<int>(c.rows),
                     static_cast<int>(transpose_a ? a.rows : a.cols), &one, b.data, type_of(b),
                     stride_of(b), a.data, type_of(a), stride_of(a), &keep, c.data, type_of(c),
                     stride_of(c), arithmetic_of(queue, gemm), CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
}

}  // namespace baton::cuda
