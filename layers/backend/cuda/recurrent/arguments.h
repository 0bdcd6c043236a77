#pragma once

// The structures of fused.h as the recurrent kernels take them. They are kept small, because a
// kernel reads them at every position, through a constant cache of 2 KB.

#include "layers/backend/cuda/kernels/kernels.h"
#include "layers/backend/gpu/cta_layout.h"
#include "layers/backend/gpu/geometry.h"

namespace baton::cuda::recurrent {

using namespace gpu::persistent;

/// A tensor whose offsets fit in 32 bits.
struct View {
  void* data = nullptr;
  int stride = 0;

  View() = default;
  View(const Tensor& tensor) : data(tensor.data), stride(static_cast<int>(tensor.stride)) {}
};

struct LayerArguments {
  View weights[4];  ///< Each gate's rows, from h's first column on. A GRU has only three.
  View vectors[2];
  float forget_bias = 0;
  bool residual = false;
  View gates, hidden, first_cell, cells, outputs, inputs;
  Dropout dropout, recurrent_dropout;
  View d_last_hidden, d_last_cell, d_first_hidden, d_cell, d_vectors;
};

struct AttentionArguments {
  View keys, values, score_weights;
  int source_length = 0;
  int head_warps = 0;           ///< How many warps share a head.
  unsigned heads_of_warps = 0;  ///< Four bits for each warp, from the lowest.
  View state_weights, query_weights, queries, contexts, alignments;
  View d_contexts, d_scores, d_queries, d_last_input, d_first_input, scratch;
};

struct Arguments {
  Problem problem;
  const std::int32_t* lengths = nullptr;  ///< Of a layer's sentences, or of a loop's sources.
  View last_cell, d_outputs;
  AttentionArguments attention;
  LayerArguments layers[kMostLayers];
};

/// One launch of a persistent kernel.
struct Launch {
  Layout layout;
  int first_sentence = 0;
  unsigned* mailbox = nullptr;
  std::byte* streamed = nullptr;
};

/// A cell's kernels, with one kind of MMA.
using Launcher = void(const Queue& queue, DType type, const Arguments& arguments);

/// They take layers of up to `gpu::resident::kMostUnits` to the resident kernels.
Launcher launch_lstm, launch_gru, launch_layer_norm_lstm;
/// In cuda/hopper, which is compiled for that card alone.
Launcher launch_lstm_wgmma, launch_gru_wgmma, launch_layer_norm_lstm_wgmma;

}  // namespace baton::cuda::recurrent
