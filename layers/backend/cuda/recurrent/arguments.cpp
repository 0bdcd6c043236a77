#include "layers/backend/cuda/recurrent/arguments.h"

#include <algorithm>
#include <array>

#include "layers/backend/cuda/recurrent/kernels.h"

namespace baton::cuda::recurrent {
namespace {

LayerArguments arguments_of(const fused::Layer& layer) {
  LayerArguments all{.vectors = {layer.cell.vectors[0], layer.cell.vectors[1]},
                     .forget_bias = layer.cell.forget_bias,
                     .residual = layer.residual,
                     .gates = layer.gates,
                     .hidden = layer.hidden,
                     .first_cell = layer.first_cell,
                     .cells = layer.cells,
                     .outputs = layer.outputs,
                     .inputs = layer.inputs,
                     .dropout = layer.dropout,
                     .recurrent_dropout = layer.recurrent_dropout};
  const std::int64_t units = layer.hidden.cols;
  View* gate = all.weights;
  for (const Tensor& matrix : layer.cell.matrices) {
    for (std::int64_t row = 0; row < matrix.rows; row += units) {
      *gate++ = matrix.slice_rows(row, units).last_cols(units);
    }
  }
  return all;
}

void add(LayerArguments& layer, const fused::StateGradient& state) {
  layer.d_last_hidden = state.d_last_hidden;
  layer.d_last_cell = state.d_last_cell;
  layer.d_first_hidden = state.d_first_hidden;
  layer.d_cell = state.d_first_cell;
  layer.d_vectors = state.d_vectors;
}

Arguments arguments_of(const fused::Sequence& sequence) {
  return {.problem = problem_of(sequence),
          .lengths = sequence.lengths.as<std::int32_t>(),
          .last_cell = sequence.last_cell,
          .layers = {arguments_of(sequence.layer)}};
}

/// Warps that have no units join the last head, and add zeros to its scores.
void deal_out_heads(const fused::Loop& loop, AttentionArguments& attention) {
  constexpr int kWarps = kBlockDepth / kPanelUnits;
  const int heads = loop.heads();
  const int head_units = static_cast<int>(loop.memory.keys.cols) / heads;
  attention.head_warps = heads == 1 ? kWarps : head_units / kPanelUnits;
  for (int warp = 0; warp < kWarps; ++warp) {
    attention.heads_of_warps |= std::min(warp / attention.head_warps, heads - 1) << 4 * warp;
  }
}

Arguments arguments_of(const fused::Loop& loop) {
  const op::Memory& memory = loop.memory;
  Arguments all{.problem = problem_of(loop),
                .lengths = memory.lengths.as<std::int32_t>(),
                .attention = {.keys = memory.keys,
                              .values = memory.values,
                              .score_weights = memory.score_weights,
                              .source_length = static_cast<int>(memory.length()),
                              .state_weights = loop.state_weights,
                              .query_weights = loop.query_weights,
                              .queries = loop.queries,
                              .contexts = loop.contexts,
                              .alignments = loop.alignments}};
  deal_out_heads(loop, all.attention);
  for (std::size_t l = 0; l < loop.layers.size(); ++l) all.layers[l] = arguments_of(loop.layers[l]);
  return all;
}

void dispatch(const Queue& queue, DType type, const Arguments& arguments) {
  // In the order of UnitType.
  static constexpr std::array kMmaSync{launch_lstm, launch_gru, launch_layer_norm_lstm};
  static constexpr std::array kWgmma{launch_lstm_wgmma, launch_gru_wgmma,
                                     launch_layer_norm_lstm_wgmma};
  const auto& launchers = queue.hopper && !is_resident(arguments.problem) ? kWgmma : kMmaSync;
  launchers.at(static_cast<std::size_t>(arguments.problem.cell))(queue, type, arguments);
}

}  // namespace

void launch(const Queue& queue, const fused::Sequence& sequence) {
  dispatch(queue, sequence.layer.hidden.type, arguments_of(sequence));
}

void launch(const Queue& queue, const fused::SequenceBackward& backward) {
  Arguments all = arguments_of(backward.sequence);
  all.problem = problem_of(backward);
  all.d_outputs = backward.d_outputs;
  add(all.layers[0], backward.state);
  dispatch(queue, backward.d_outputs.type, all);
}

void launch(const Queue& queue, const fused::Loop& loop) {
  dispatch(queue, loop.contexts.type, arguments_of(loop));
}

void launch(const Queue& queue, const fused::LoopBackward& backward) {
  Arguments all = arguments_of(backward.loop);
  all.problem = problem_of(backward);
  all.d_outputs = backward.d_outputs;
  all.attention.d_contexts = backward.d_contexts;
  all.attention.d_scores = backward.d_scores;
  all.attention.d_queries = backward.d_queries;
  all.attention.d_last_input = backward.d_last_input;
  all.attention.d_first_input = backward.d_first_input;
  all.attention.scratch = backward.scratch;
  for (std::size_t l = 0; l < backward.states.size(); ++l) add(all.layers[l], backward.states[l]);
  dispatch(queue, backward.d_contexts.type, all);
}

}  // namespace baton::cuda::recurrent
