#pragma once

#include <initializer_list>

#include "layers/backend/fused.h"
#include "layers/backend/gpu/cta_layout.h"
#include "layers/backend/gpu/limits.h"
#include "parallel/planner/hardware/card.h"

namespace baton::parallel {

/// An exponential, a sigmoid or a tanh, in multiplications and additions.
inline constexpr double kFunctionFlops = 20;

struct KernelCost {
  double seconds = 0;
  double occupied = 0;  ///< The same time, weighted by the share of the card that is in use.
};

double bytes_in(std::initializer_list<Tensor> tensors);

/// How long kernels take on a card, from its published figures. docs/planner.md gives the reasons
/// for the constants.
class CardModel {
 public:
  CardModel(Card card, const GpuOptions& options);

  bool is_gpu() const { return card_.compute_capability > 0; }
  /// On a CPU, no specialised kernel fits them.
  const gpu::Limits& limits() const { return limits_; }

  // An ordinary kernel takes a fixed time to start and end, and then as long as its arithmetic or
  // its memory traffic takes, whichever is longer.

  /// Work on each element, with plain fp32 arithmetic.
  KernelCost sweep(double bytes, double flops = 0) const;
  KernelCost gemm(double rows, double cols, double depth, DType type, double bytes) const;

  // A kernel that runs through all positions is bound by their chain: each takes a fixed latency,
  // and then the arithmetic of one block on one multiprocessor.

  KernelCost fused(const fused::Sequence& sequence) const;
  KernelCost fused(const fused::SequenceBackward& backward) const;
  KernelCost fused(const fused::Loop& loop) const;
  KernelCost fused(const fused::LoopBackward& backward) const;

  KernelCost fused(const fused::Softmax& softmax) const;
  KernelCost fused(const fused::SoftmaxWeights& gradient) const;

 private:
  double start_seconds(double on_gpu) const;
  double rate(DType type) const;
  double peak_bandwidth() const;
  double memory_seconds(double bytes) const;
  /// For one multiprocessor to do this many 16-bit multiply-adds.
  double block_seconds(double multiply_adds) const;
  /// For every multiprocessor to read this much from the L2 cache.
  double cache_seconds(double bytes) const;
  /// A kernel that keeps this many blocks busy for this long, in waves if they do not fit.
  KernelCost grid(double blocks, double seconds_each) const;
  KernelCost layer_cost(const gpu::persistent::Problem& problem) const;
  /// `memory_bytes` are the keys and values of one sentence.
  KernelCost persistent_cost(const gpu::persistent::Problem& problem, double memory_bytes) const;

  Card card_;
  gpu::Limits limits_;
};

}  // namespace baton::parallel
