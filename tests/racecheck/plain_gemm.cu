// Stands in for cuBLAS's GEMM under racecheck, where tests/gpu_sanitize.py preloads it. It uses no
// shared memory, so the tool has only Baton's kernels to follow, and takes half the time.

#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace {

/// Column-major.
struct Matrix {
  void* data;
  cudaDataType type;
  int stride;
  cublasOperation_t operation = CUBLAS_OP_N;

  __device__ size_t index(size_t row, size_t col) const {
    return operation == CUBLAS_OP_N ? row + col * stride : col + row * stride;
  }

  __device__ float get(int row, int col) const {
    if (type == CUDA_R_16BF) return static_cast<__nv_bfloat16*>(data)[index(row, col)];
    if (type == CUDA_R_16F) return static_cast<__half*>(data)[index(row, col)];
    return static_cast<float*>(data)[index(row, col)];
  }

  __device__ void set(int row, int col, float value) const {
    if (type == CUDA_R_16BF) static_cast<__nv_bfloat16*>(data)[index(row, col)] = value;
    if (type == CUDA_R_16F) static_cast<__half*>(data)[index(row, col)] = value;
    if (type == CUDA_R_32F) static_cast<float*>(data)[index(row, col)] = value;
  }
};

__global__ void multiply(Matrix a, Matrix b, Matrix c, int m, int n, int k, float alpha,
                         float beta) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size_t{1} * m * n;
       i += gridDim.x * blockDim.x) {
    const int row = i % m;
    const int col = i / m;
    double sum = 0;
    for (int j = 0; j < k; ++j) sum += a.get(row, j) * b.get(j, col);
    c.set(row, col, alpha * sum + (beta == 0 ? 0 : beta * c.get(row, col)));
  }
}

}  // namespace

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int a_stride, const void* b, cudaDataType b_type,
                            int b_stride, const void* beta, void* c, cudaDataType c_type,
                            int c_stride, cublasComputeType_t, cublasGemmAlgo_t) {
  cudaStream_t stream = nullptr;
  cublasGetStream(handle, &stream);
  multiply<<<128, 256, 0, stream>>>(
      {const_cast<void*>(a), a_type, a_stride, on_a},
      {const_cast<void*>(b), b_type, b_stride, on_b}, {c, c_type, c_stride}, m, n, k,
      *static_cast<const float*>(alpha), *static_cast<const float*>(beta));
  return cudaGetLastError() == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
