#pragma once

#include <array>
#include <variant>
#include <vector>

#include "layers/backend/ops.h"
#include "layers/backend/unit_type.h"

/// Stretches of work that some devices do in one kernel, for some sizes. A block offers one to
/// `Stream::run_fused`, and runs ordinary operations if that declines. Both ways compute the same,
/// to rounding. The notation is that of ops.h.
namespace baton::fused {

struct Cell {
  UnitType type = UnitType::kLstm;
  /// The rows of the gates: [4H, K], or a GRU's [2H, K] and [H, K]. The last H columns meet h, and
  /// within a loop the H before them meet `Layer::inputs`.
  std::array<Tensor, 2> matrices;
  /// The LSTM's bias, the GRU's two, or the gain and the shift of op::LayerNorms.
  std::array<Tensor, 2> vectors;
  float forget_bias = 0;
};

/// A recurrent layer's tensors. Each position leaves in them what the ordinary operations would, so
/// the two ways can take turns, from pass to pass or from one slice of time to the next.
struct Layer {
  Cell cell;
  /// [T B, 4H], as in op::Cell. The lowest layer's start as the share of the sums that is known
  /// beforehand, and backward turns them all into their gradient.
  Tensor gates;
  /// [(T + 1) B, H]: the h that each position reads, after dropout. The first B rows are given.
  Tensor hidden;
  Dropout recurrent_dropout;  ///< Its mask for the first position holds for all.
  Tensor first_cell;          ///< Optional, fp32 [B, H]. It may be the start of `cells`.
  Tensor cells;               ///< Fp32 [(T + 1) B, H]: c before each position, and after the last.
  Tensor outputs;             ///< Optional out [T B, H]: h', plus the residual.

  // The rest is for layers within a loop.

  /// [(T + 1) B, H]: the output below, or the context of the position before, after dropout. The
  /// lowest layer's first B rows are given.
  Tensor inputs;
  Dropout dropout;
  bool residual = false;  ///< The `outputs` of the layer below are added to this one's.
};

/// The gradients of a layer's state. Those of h have yet to go through the recurrent dropout.
struct StateGradient {
  Tensor d_last_hidden;   ///< Optional [B, H].
  Tensor d_last_cell;     ///< Optional, fp32 [B, H].
  Tensor d_first_hidden;  ///< Optional out [B, H]. It may be `d_last_hidden`.
  Tensor d_first_cell;    ///< Out, fp32 [B, H]. It may be `d_last_cell`.
  Tensor d_vectors;       ///< As in op::LayerNormLstmBackward, for that cell.
};

/// One layer alone. As work, it is the forward pass over all positions.
struct Sequence {
  std::int64_t batch = 0;
  Layer layer;
  Tensor lengths;    ///< Optional, int [1, B].
  Tensor last_cell;  ///< Optional out, fp32 [B, H].
};

struct SequenceBackward {
  Sequence sequence;
  Tensor d_outputs;  ///< [T B, H]
  StateGradient state;
};

/// Layers under attention, whose top output is the query, and whose lowest layer reads the context
/// at the next position. As work, it is the forward pass over all positions.
struct Loop {
  op::Memory memory;  ///< Unless they are additive, all score weights are equal.
  std::vector<Layer> layers;
  Tensor state_weights;  ///< Optional [H, H]: query state_weights^T is added to the context.
  Tensor query_weights;  ///< For additive scores, [H, H]: they take query query_weights^T.
  Tensor queries;        ///< For additive scores, out [T B, H]: that product.
  Tensor contexts;       ///< Out [T B, W].
  Tensor alignments;     ///< Out, fp32 [T B, heads x S].

  /// Each has an equal part of the columns of the queries, the memory and the contexts.
  int heads() const { return static_cast<int>(alignments.cols / memory.length()); }
};

struct LoopBackward {
  Loop loop;
  Tensor d_outputs;   ///< Optional [T B, H]: of the top layer's.
  Tensor d_contexts;  ///< [T B, W]. The next position's share is added to it.
  Tensor d_scores;    ///< Out, fp32 [T B, heads x S].
  Tensor d_queries;   ///< For additive scores, out [T B, H].
  /// Optional [B, W]: of the last B rows of the lowest layer's `inputs`.
  Tensor d_last_input;
  Tensor d_first_input;  ///< Out [B, W]: of their first B rows. It may be `d_last_input`.
  Tensor scratch;        ///< [B, H]
  std::vector<StateGradient> states;  ///< For each layer.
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
  std::variant<Sequence, SequenceBackward, Loop, LoopBackward, Softmax, SoftmaxWeights> work;
};

}  // namespace baton::fused
