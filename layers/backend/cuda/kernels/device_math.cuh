#pragma once

// What kernels share: vector access, activations, reductions and programmatic dependent launch.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "layers/backend/gpu/geometry.h"
#include "layers/backend/tensor.h"

#define BATON_DEVICE __device__ __forceinline__

namespace baton::cuda {

using gpu::kChunk;
using gpu::kWarp;

inline constexpr unsigned kAllLanes = 0xffffffffU;

/// Waits until the kernels in front have ended and their results can be seen.
BATON_DEVICE void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start up to its own `await_inputs`. Before that point kernels read only
/// weights, attention memory and the batch's description, so a kernel that may be writing one of
/// those must not call this. It comes after `await_inputs`, so that only neighbours overlap.
BATON_DEVICE void let_next_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

BATON_DEVICE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Starts a cp.async of 4, 8 or 16 bytes to shared memory. `finish_copies` waits for the thread's
/// own.
template <int kBytes = 16>
BATON_DEVICE void copy_async(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  const unsigned to = shared_address(shared);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(global), "n"(kBytes)
                 : "memory");
  }
#else
  struct alignas(kBytes) Bytes {
    unsigned words[kBytes / 4];
  };
  *static_cast<Bytes*>(shared) = *static_cast<const Bytes*>(global);
#endif
}

BATON_DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// Makes a group of the copies started since the last one.
BATON_DEVICE void group_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all but the latest groups.
template <int kGroups>
BATON_DEVICE void finish_copies_but() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroups) : "memory");
#endif
}

BATON_DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Accesses that go to the L2 cache each time, where other CTAs see them. They need Volta.

BATON_DEVICE void load_relaxed(unsigned& word, const unsigned* from) {
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(word) : "l"(from) : "memory");
}

BATON_DEVICE void load_relaxed(uint4& words, const unsigned* from) {
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(from)
               : "memory");
}

BATON_DEVICE void store_relaxed(unsigned* to, unsigned word) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(to), "r"(word) : "memory");
}

BATON_DEVICE void store_relaxed(unsigned* to, const uint4& words) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(words.x),
               "r"(words.y), "r"(words.z), "r"(words.w)
               : "memory");
}

BATON_DEVICE void fence_device() {
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

/// Makes the compiler have a value ready at this point, and not move its uses in front of it.
BATON_DEVICE void pin(float& value) {
  asm volatile("" : "+f"(value)::"memory");
}

BATON_DEVICE void pin(unsigned& value) {
  asm volatile("" : "+r"(value)::"memory");
}

template <int N>
BATON_DEVICE void pin(float (&values)[N]) {
#pragma unroll
  for (float& value : values) pin(value);
}

template <typename T>
BATON_DEVICE T* dynamic_shared() {
  extern __shared__ uint4 dynamic_shared_memory[];
  return reinterpret_cast<T*>(dynamic_shared_memory);
}

template <typename T>
BATON_DEVICE T* at(const Tensor& tensor, std::int64_t row, std::int64_t col = 0) {
  return static_cast<T*>(tensor.data) + row * tensor.stride + col;
}

/// N neighbouring elements, as they lie in memory.
template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packed {
  T values[N];
};

/// N elements in registers.
template <int N>
struct Floats {
  float values[N] = {};

  BATON_DEVICE float& operator[](int i) { return values[i]; }
  BATON_DEVICE float operator[](int i) const { return values[i]; }
  BATON_DEVICE Floats& operator+=(const Floats& other) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] += other[i];
    return *this;
  }
};

template <typename T, int N>
BATON_DEVICE Floats<N> widen(const Packed<T, N> packed) {
  Floats<N> floats;
#pragma unroll
  for (int i = 0; i < N; ++i) floats[i] = static_cast<float>(packed.values[i]);
  return floats;
}

template <int N, typename T>
BATON_DEVICE Floats<N> load(const T* from) {
  return widen(*reinterpret_cast<const Packed<T, N>*>(from));
}

template <int N, typename T>
BATON_DEVICE void store(T* to, const Floats<N>& floats) {
  Packed<T, N> packed;
#pragma unroll
  for (int i = 0; i < N; ++i) packed.values[i] = static_cast<T>(floats[i]);
  *reinterpret_cast<Packed<T, N>*>(to) = packed;
}

/// An absent tensor reads as zeros, and is not written.
template <typename T, int N>
BATON_DEVICE Packed<T, N> fetch(const Tensor& tensor, std::int64_t row, std::int64_t col) {
  Packed<T, N> packed{};
  if (tensor.data != nullptr) packed = *reinterpret_cast<Packed<T, N>*>(at<T>(tensor, row, col));
  return packed;
}

template <typename T, int N>
BATON_DEVICE Floats<N> read(const Tensor& tensor, std::int64_t row, std::int64_t col) {
  return widen(fetch<T, N>(tensor, row, col));
}

template <typename T, int N>
BATON_DEVICE void write(const Tensor& tensor, std::int64_t row, std::int64_t col,
                        const Floats<N>& floats) {
  if (tensor.data != nullptr) store(at<T>(tensor, row, col), floats);
}

template <int N, typename Mask>
BATON_DEVICE Floats<N> drop(Floats<N> floats, const Mask& mask, int col) {
  if (mask.threshold == 0) return floats;
#pragma unroll
  for (int i = 0; i < N; ++i) floats[i] *= mask(col + i);
  return floats;
}

/// Results too small for a normal float are zero, which saves three instructions of five.
BATON_DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline constexpr float kLog2E = 1.44269504F;

BATON_DEVICE float fast_exp(float x) {
  return fast_exp2(x * kLog2E);
}

/// The hardware's tanh is good to 11 bits, which is all that a 16-bit type T can keep.
template <typename T>
BATON_DEVICE float tanh_for(float x) {
#if __CUDA_ARCH__ >= 750
  if constexpr (sizeof(T) == 2) {
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
  }
#endif
  return tanhf(x);
}

template <typename T>
BATON_DEVICE float sigmoid_for(float x) {
  return sizeof(T) == 2 ? 0.5F * tanh_for<T>(0.5F * x) + 0.5F : 1 / (1 + __expf(-x));
}

struct Plus {
  template <typename T>
  BATON_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  template <typename T>
  BATON_DEVICE T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

/// Every lane gets the result.
template <typename T, typename Combine>
BATON_DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

/// Every thread of a one-dimensional block of whole warps calls it, and gets the result.
template <typename T, typename Combine>
BATON_DEVICE T block_reduce(T value, Combine combine) {
  __shared__ T of_warp[kWarp];
  value = warp_reduce(value, combine);
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, of_warp[warp]);
  __syncthreads();
  return value;
}

/// The two parts of the normaliser stay apart, because their sum would round large logits' share
/// away.
struct LogSoftmax {
  float largest;
  float log_sum;

  BATON_DEVICE float operator()(float logit) const { return (logit - largest) - log_sum; }
};

/// Accumulates log(sum(exp(x))) in one pass.
struct LogSumExp {
  float largest = -3e38F;
  float sum = 0;

  template <int N>
  BATON_DEVICE void add(const Floats<N>& x) {
    float top = largest;
#pragma unroll
    for (int i = 0; i < N; ++i) top = fmaxf(top, x[i]);
    sum *= fast_exp(largest - top);
#pragma unroll
    for (int i = 0; i < N; ++i) sum += fast_exp(x[i] - top);
    largest = top;
  }

  /// Over the whole block, whose threads all call it.
  BATON_DEVICE LogSoftmax finish() const {
    const float top = block_reduce(largest, Larger());
    return {top, logf(block_reduce(sum * __expf(largest - top), Plus()))};
  }
};

/// Logits from column `col` on, with minus infinity in place of the vocabulary's padding.
template <int N>
BATON_DEVICE Floats<N> without_padding(Floats<N> logits, int col, int vocabulary) {
  if (col + N <= vocabulary) return logits;
#pragma unroll
  for (int i = 0; i < N; ++i) logits[i] = col + i < vocabulary ? logits[i] : -INFINITY;
  return logits;
}

}  // namespace baton::cuda
