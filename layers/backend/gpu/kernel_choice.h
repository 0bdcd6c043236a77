#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "layers/backend/fused.h"
#include "layers/backend/gpu/limits.h"

namespace baton::gpu {

/// The families of kernels among which there is a choice. docs/gpus.md describes them.
enum class Kernel : std::uint8_t {
  kResidentLstm,
  kPersistentLstm,
  kStepwiseLstm,
  kCudnnLstm,
  kFusedLoop,
  kFusedSoftmax,
  kNarrowWeightGradient,
  kNarrowGemm,
  kCublasGemm,
  kBeamAttention,
  kAttention,
};

/// Such as "persistent LSTM".
std::string_view name_of(Kernel kernel);

/// Whether cuDNN takes all three passes of such a layer.
bool uses_cudnn(const Limits& card, LstmKernels lstm, const LstmShape& shape);

// Each gives the first family that fits the card and the sizes. The last of them always does. The
// choice depends on nothing else, so a run repeats bit for bit.

Kernel choose(const Limits& card, LstmKernels lstm, const op::LstmForward& op);
Kernel choose(const Limits& card, LstmKernels lstm, const op::LstmBackward& op);
/// kCublasGemm means that the gradient is put together from ordinary operations.
Kernel choose(const Limits& card, LstmKernels lstm, const op::LstmWeightGradient& op);
Kernel choose(const Limits& card, const op::Gemm& op);
Kernel choose(const Limits& card, const op::Attend& op);
/// Nothing if the block is to run ordinary operations.
std::optional<Kernel> choose(const Limits& card, LstmKernels lstm, const fused::Any& any);

/// Which families have been launched or captured. Safe on any thread.
class KernelRecord {
 public:
  Kernel note(Kernel kernel) {
    bits_.fetch_or(1U << static_cast<unsigned>(kernel), std::memory_order_relaxed);
    return kernel;
  }
  /// Those since the last call, in the order of the enumeration.
  std::vector<Kernel> take();

 private:
  std::atomic<unsigned> bits_ = 0;
};

}  // namespace baton::gpu
