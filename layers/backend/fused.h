#pragma once

#include <array>
#include <variant>

#include "layers/backend/ops.h"

/// Stretches of work that some devices do in one kernel, for some sizes. A block offers one to
/// `Stream::run_fused`, and runs ordinary operations if that declines. Both ways compute the same,
/// to rounding. The notation is that of ops.h.
namespace baton::fused {

/// A layer within the input-feeding loop.
struct LoopLayer {
  /// [(T + 1) B, 2H]: the dropped context, or the dropped output below; then the layer's h before.
  /// Forward is given the first B rows of h, and of the context.
  Tensor inputs;
  Tensor weights;  ///< [4H, 2H], over `inputs`.
  Tensor bias;     ///< [1, 4H]
  float forget_bias = 0;
  Dropout dropout;  ///< Of the first H columns of `inputs`.
  /// [T B, 4H], as in op::Cell. The lower layer's start as the embedding's share of the sums.
  Tensor gates;
  Tensor first_cell;  ///< Fp32 [B, H].
  Tensor cells;       ///< Fp32 [T B, H]: c after each position.
};

/// Two layers under multiplicative attention, where context = outputs state_weights^T + alignment
/// values, and all score weights are equal. As work, it is the forward pass over all positions.
struct Loop {
  op::Memory memory;
  std::array<LoopLayer, 2> layers;
  Tensor state_weights;  ///< [H, H]
  Tensor outputs;        ///< [T B, H]: the upper layer's h, which is also the query.
  Tensor contexts;       ///< [T B, H]
  Tensor alignments;     ///< Fp32 [T B, S].
};

/// Turns each layer's gates into their gradient.
struct LoopBackward {
  Loop loop;
  Tensor d_outputs;                      ///< Optional [T B, H].
  Tensor d_contexts;                     ///< [T B, H]. The next position's share is added to it.
  Tensor d_scores;                       ///< Out, fp32 [T B, S].
  std::array<Tensor, 2> d_first_hidden;  ///< Out [B, H].
  std::array<Tensor, 2> d_first_cell;    ///< Out, fp32 [B, H].
};

/// op::CrossEntropy of input weights^T, and the input's gradient, with no logits in memory.
struct Softmax {
  Tensor input;    ///< [N, H]
  Tensor weights;  ///< [vocabulary + padding, H]
  std::int64_t vocabulary = 0;
  Tensor labels;  ///< Int [1, N].
  const StepInputs* step = nullptr;
  const TrainState* state = nullptr;
  Tensor losses;   ///< Out, fp32 [1, N].
  Tensor d_input;  ///< Out [N, H].
  Tensor scratch;  ///< Contiguous, as large as the logits, and kept for SoftmaxWeights.
};

/// Follows a Softmax that was accepted, and is then accepted too.
struct SoftmaxWeights {
  Softmax softmax;
  Tensor d_weights;  ///< Fp32, shaped like the weights.
  bool accumulate = false;
};

struct Any {
  std::variant<Loop, LoopBackward, Softmax, SoftmaxWeights> work;
};

}  // namespace baton::fused
