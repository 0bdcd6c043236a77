#include "layers/backend/stepwise_lstm.h"

#include "layers/backend/arena.h"

namespace baton::stepwise {
namespace {

struct Reserve {
  Tensor gates;    // [time, batch, 4 units]; backward turns them into their gradient
  Tensor cells;    // [time + 1, batch, units]
  Tensor d_cell;   // [batch, units]
  Tensor product;  // [batch, units]

  Reserve(Arena& arena, const LstmShape& shape)
      : gates(shape.separate_gates
                  ? Tensor{}
                  : arena.take(shape.type, shape.time * shape.batch, 4 * shape.units)),
        cells(arena.take(accumulator_of(shape.type), (shape.time + 1) * shape.batch, shape.units)),
        d_cell(arena.take(accumulator_of(shape.type), shape.batch, shape.units)),
        product(arena.take(shape.type, shape.batch, shape.units)) {}
};

Reserve reserve_of(const op::LstmSequence& layer) {
  const LstmShape shape = shape_of(layer);
  Arena arena(layer.reserve, reserve_bytes(shape));
  Reserve reserve(arena, shape);
  if (layer.gates) reserve.gates = layer.gates;
  return reserve;
}

op::Cell cell_at(const op::LstmSequence& layer, const Reserve& reserve, std::int64_t t) {
  // Backward finds the first cell in the reserve, whichever way forward has run.
  const bool given = t == 0 && layer.first_cell && !layer.training;
  return {.gates = reserve.gates.at_time(t, layer.batch),
          .before = given ? layer.first_cell : reserve.cells.at_time(t, layer.batch),
          .after = reserve.cells.at_time(t + 1, layer.batch),
          .lengths = layer.lengths,
          .position = static_cast<std::int32_t>(t)};
}

Tensor input_part(const op::LstmSequence& layer, const Tensor& weights) {
  return weights.slice_cols(0, layer.input.cols);
}

Tensor recurrent_part(const op::LstmSequence& layer, const Tensor& weights) {
  return weights.slice_cols(layer.input.cols, layer.units());
}

void run_steps(Stream& stream, const op::LstmForward& forward, const Reserve& reserve) {
  const op::LstmSequence& layer = forward.layer;
  const Tensor first_cell = reserve.cells.at_time(0, layer.batch);
  if (!layer.first_cell) {
    stream.run(op::Zero{first_cell});
  } else if (layer.training) {
    stream.run(op::Copy{layer.first_cell, first_cell});
  }
  for (std::int64_t t = 0; t < layer.time(); ++t) {
    stream.run(op::LstmStep{.input = layer.hidden.at_time(t, layer.batch),
                            .weights = recurrent_part(layer, layer.weights),
                            .bias = layer.bias,
                            .forget_bias = layer.forget_bias,
                            .cell = cell_at(layer, reserve, t),
                            .add_gates = true,
                            .hidden = layer.hidden.at_time(t + 1, layer.batch)});
  }
  if (forward.last_cell) {
    stream.run(op::Copy{reserve.cells.at_time(layer.time(), layer.batch), forward.last_cell});
  }
}

void run_steps(Stream& stream, const op::LstmBackward& backward, const Reserve& reserve) {
  const op::LstmSequence& layer = backward.layer;
  const Tensor recurrent = recurrent_part(layer, layer.weights);
  const Tensor d_cell = backward.d_first_cell ? backward.d_first_cell : reserve.d_cell;
  if (backward.d_last_cell) {
    stream.run(op::Copy{backward.d_last_cell, d_cell});
  } else {
    stream.run(op::Zero{d_cell});
  }
  for (std::int64_t t = layer.time() - 1; t >= 0; --t) {
    op::LstmStepBackward step{.d_output = backward.d_hidden.at_time(t, layer.batch),
                              .cell = cell_at(layer, reserve, t),
                              .d_cell = d_cell};
    if (t + 1 < layer.time()) {
      step.above = reserve.gates.at_time(t + 1, layer.batch);
      step.weights = recurrent;
      step.product = reserve.product;
    }
    stream.run(step);
  }
  if (backward.d_first_hidden) {
    stream.run(op::Gemm{
        .a = reserve.gates.at_time(0, layer.batch), .b = recurrent, .c = backward.d_first_hidden});
  }
}

}  // namespace

LstmShape shape_of(const op::LstmSequence& layer) {
  return {layer.time(),
          layer.batch,
          layer.input.cols,
          layer.units(),
          layer.input.type,
          layer.training,
          static_cast<bool>(layer.gates)};
}

Tensor gates_of(const op::LstmSequence& layer) {
  return reserve_of(layer).gates;
}

std::size_t reserve_bytes(const LstmShape& shape) {
  Arena arena = Arena::measuring();
  const Reserve unused(arena, shape);
  return arena.used();
}

fused::Sequence as_fused(const op::LstmForward& forward) {
  const op::LstmSequence& layer = forward.layer;
  const Reserve reserve = reserve_of(layer);
  return {.batch = layer.batch,
          .layer = {.cell = {.matrices = {layer.weights},
                             .vectors = {layer.bias},
                             .forget_bias = layer.forget_bias},
                    .gates = reserve.gates,
                    .hidden = layer.hidden,
                    .first_cell = layer.first_cell,
                    .cells = reserve.cells},
          .lengths = layer.lengths,
          .last_cell = forward.last_cell};
}

fused::SequenceBackward as_fused(const op::LstmBackward& backward) {
  const Tensor& d_cell = backward.d_first_cell;
  return {.sequence = as_fused(op::LstmForward{backward.layer}),
          .d_outputs = backward.d_hidden,
          .state = {.d_last_cell = backward.d_last_cell,
                    .d_first_hidden = backward.d_first_hidden,
                    .d_first_cell = d_cell ? d_cell : reserve_of(backward.layer).d_cell}};
}

void run(Stream& stream, const op::LstmForward& forward) {
  const op::LstmSequence& layer = forward.layer;
  const Reserve reserve = reserve_of(layer);
  stream.run(op::Gemm{.a = layer.input,
                      .b = input_part(layer, layer.weights),
                      .c = reserve.gates,
                      .transpose_b = true});
  if (!stream.run_fused({as_fused(forward)})) run_steps(stream, forward, reserve);
}

void run(Stream& stream, const op::LstmBackward& backward) {
  const op::LstmSequence& layer = backward.layer;
  const Reserve reserve = reserve_of(layer);
  if (!stream.run_fused({as_fused(backward)})) run_steps(stream, backward, reserve);
  stream.run(op::Gemm{reserve.gates, input_part(layer, layer.weights), backward.d_input});
}

void run(Stream& stream, const op::LstmWeightGradient& gradient) {
  const op::LstmSequence& layer = gradient.layer;
  const Tensor d_gates = gates_of(layer);
  const auto add = [&](const Tensor& read, const Tensor& d_weights) {
    stream.run(op::Gemm{.a = d_gates,
                        .b = read,
                        .c = d_weights,
                        .transpose_a = true,
                        .accumulate = gradient.accumulate});
  };
  add(layer.input, input_part(layer, gradient.d_weights));
  add(layer.hidden.slice_rows(0, layer.input.rows), recurrent_part(layer, gradient.d_weights));
  stream.run(op::SumRows{d_gates, gradient.d_bias, gradient.accumulate});
}

}  // namespace baton::stepwise
