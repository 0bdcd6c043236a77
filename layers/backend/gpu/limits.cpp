#include "layers/backend/gpu/limits.h"

#include <algorithm>

namespace baton::gpu {
namespace {

/// The most that a block may opt in to, from the CUDA programming guide.
std::size_t shared_kib(int compute_capability) {
  if (compute_capability < 70) return 48;
  if (compute_capability < 75) return 96;
  if (compute_capability < 80) return 64;
  if (compute_capability == 80 || compute_capability == 87) return 163;
  return compute_capability >= 90 && compute_capability < 120 ? 227 : 99;
}

std::vector<DType> types_of(int compute_capability) {
  if (compute_capability >= 80) return {DType::kBF16, DType::kF16, DType::kF32};
  if (compute_capability >= 70) return {DType::kF16, DType::kF32};
  // Before Volta there are no tensor cores, and 16 bits gain nothing.
  return {DType::kF32, DType::kF16};
}

}  // namespace

Limits limits_of(int compute_capability, int multiprocessors) {
  return {.architecture = compute_capability,
          .multiprocessors = multiprocessors,
          .shared_bytes = (shared_kib(compute_capability) << 10) - kStaticSharedBytes,
          .hopper = compute_capability == 90};
}

Limits restricted(Limits card, const GpuOptions& options) {
  card.nccl_multiprocessors = options.nccl_multiprocessors;
  card.tf32 = options.tf32;
  if (!options.limits) return card;
  const Limits other =
      limits_of(options.limits->compute_capability, options.limits->multiprocessors);
  card.architecture = std::min(card.architecture, other.architecture);
  card.multiprocessors = std::min(card.multiprocessors, other.multiprocessors);
  card.shared_bytes = std::min(card.shared_bytes, other.shared_bytes);
  card.hopper = card.hopper && other.hopper;
  return card;
}

std::vector<DType> working_types(int compute_capability, const GpuOptions& options) {
  const std::vector<DType> own = types_of(compute_capability);
  std::vector<DType> types = options.limits ? types_of(options.limits->compute_capability) : own;
  std::erase_if(types, [&](DType type) { return std::ranges::count(own, type) == 0; });
  return types;
}

bool has_tf32(int compute_capability, const GpuOptions& options) {
  return compute_capability >= 80 && (!options.limits || options.limits->compute_capability >= 80);
}

}  // namespace baton::gpu
