#include "layers/cells/stepped_layer.h"

#include <array>

namespace baton::cells {

SteppedLayer::SteppedLayer(const Pass& pass, const Wiring& wiring, const Dropout& dropout,
                           std::int64_t rows, std::int64_t inputs, std::int64_t units)
    : wiring_(wiring),
      cell_(make(wiring)),
      dropout_(dropout),
      batch_(pass.frame.batch.shape.sentences),
      input_cols_(inputs),
      inputs_(pass.take(rows + batch_, inputs + units)),
      gates_(pass.take(rows, 4 * units)),
      cells_(pass.take_fp32(rows + batch_, units)) {}

void SteppedLayer::run(const Pass& pass, const op::LstmForward& forward) {
  const op::LstmSequence& layer = forward.layer;
  if (first_position(pass) == 0) {
    pass.stream.run_together(std::array<op::Any, 2>{
        op::Copy{.from = layer.hidden.at_time(0, batch_), .to = previous(0), .dropout = dropout_},
        filling(layer.first_cell, cells_.at_time(0, batch_))});
  }
  cell_->project(pass, layer.input, pass.in_slice(gates_));
  if (!pass.stream.run_fused({as_fused(pass, forward)})) step_forward(pass, forward);
}

void SteppedLayer::run(const Pass& pass, const op::LstmBackward& backward) {
  const bool has_state = static_cast<bool>(backward.d_first_cell);
  const Tensor d_previous = has_state ? backward.d_first_hidden : pass.take(batch_, cells_.cols);
  const Tensor d_cell = has_state ? backward.d_first_cell : pass.take_fp32(batch_, cells_.cols);
  const fused::SequenceBackward whole{.sequence = as_fused(pass, {backward.layer}),
                                      .d_outputs = backward.d_hidden,
                                      .state = {.d_last_cell = backward.d_last_cell,
                                                .d_first_hidden = backward.d_first_hidden,
                                                .d_first_cell = d_cell,
                                                .d_vectors = cell_->vector_gradients(pass)}};
  if (!pass.stream.run_fused({whole})) step_backward(pass, backward, d_previous, d_cell);
  if (has_state) pass.drop(d_previous, dropout_);
  cell_->project_back(pass, pass.in_slice(gates_), backward.d_input);
}

void SteppedLayer::add_weight_gradients(const Pass& pass) const {
  cell_->add_weight_gradients(pass, gates_, inputs_.slice_rows(0, gates_.rows));
}

fused::Sequence SteppedLayer::as_fused(const Pass& pass, const op::LstmForward& forward) const {
  const op::LstmSequence& layer = forward.layer;
  const std::int64_t first = first_position(pass) * batch_;
  const Tensor cells = cells_.slice_rows(first, layer.hidden.rows);
  return {.batch = batch_,
          .layer = {.cell = cells::as_fused(pass, wiring_),
                    .gates = pass.in_slice(gates_),
                    .hidden = inputs_.slice_rows(first, cells.rows).last_cols(cells.cols),
                    .recurrent_dropout = dropout_,
                    .first_cell = cells.at_time(0, batch_),
                    .cells = cells,
                    .outputs = layer.hidden.slice_rows(batch_, layer.input.rows)},
          .lengths = layer.lengths,
          .last_cell = forward.last_cell};
}

void SteppedLayer::step_forward(const Pass& pass, const op::LstmForward& forward) const {
  const op::LstmSequence& layer = forward.layer;
  const std::int64_t first = first_position(pass);
  for (std::int64_t step = 0; step < layer.time(); ++step) {
    cell_->step(pass, {.input = previous(first + step),
                       .cell = cell_at(layer, first, step),
                       .add_gates = true,
                       .hidden = layer.hidden.at_time(step + 1, batch_),
                       .dropped = previous(first + step + 1),
                       .dropout = dropout_});
  }
  if (forward.last_cell) {
    pass.stream.run(op::Copy{cells_.at_time(first + layer.time(), batch_), forward.last_cell});
  }
}

/// Like the fused kernel, it leaves the first h's gradient without its dropout.
void SteppedLayer::step_backward(const Pass& pass, const op::LstmBackward& backward,
                                 const Tensor& d_previous, const Tensor& d_cell) const {
  const op::LstmSequence& layer = backward.layer;
  const std::int64_t first = first_position(pass);
  pass.stream.run(filling(backward.d_last_cell, d_cell));
  for (std::int64_t step = layer.time() - 1; step >= 0; --step) {
    const op::Cell cell = cell_at(layer, first, step);
    cell_->step_back(pass,
                     {.d_output = backward.d_hidden.at_time(step, batch_),
                      .d_recurrent = step + 1 < layer.time() ? d_previous : Tensor{},
                      .cell = cell,
                      .d_cell = d_cell},
                     previous(first + step));
    if (step > 0 || backward.d_first_cell) cell_->back_to_input(pass, cell.gates, d_previous);
    if (step > 0) pass.drop(d_previous, dropout_);
  }
}

std::int64_t SteppedLayer::first_position(const Pass& pass) const {
  return pass.slice.positions(gates_.rows / batch_).begin;
}

Tensor SteppedLayer::previous(std::int64_t t) const {
  return inputs_.at_time(t, batch_).last_cols(cells_.cols);
}

/// Lengths count from the slice's first position.
op::Cell SteppedLayer::cell_at(const op::LstmSequence& layer, std::int64_t first,
                               std::int64_t step) const {
  return {.gates = gates_.at_time(first + step, batch_),
          .before = cells_.at_time(first + step, batch_),
          .after = cells_.at_time(first + step + 1, batch_),
          .lengths = layer.lengths,
          .position = static_cast<std::int32_t>(step)};
}

}  // namespace baton::cells
