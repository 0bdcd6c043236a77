#pragma once

#include <memory>

#include "layers/cells/cell.h"

namespace baton::cells {

/// Does for any cell, and with recurrent dropout, what a back end's LstmForward, LstmBackward and
/// LstmWeightGradient do for the plain LSTM. It takes their arguments for the pass's slice of time,
/// without weights or a reserve.
class SteppedLayer {
 public:
  /// `dropout` acts on h, with the mask of its first position at every position.
  SteppedLayer(const Pass& pass, const Wiring& wiring, const Dropout& dropout, std::int64_t rows,
               std::int64_t inputs, std::int64_t units);

  /// Where the caller puts the layer's input, [time, batch, inputs].
  Tensor input() const { return inputs_.slice_rows(0, gates_.rows).slice_cols(0, input_cols_); }

  void run(const Pass& pass, const op::LstmForward& forward);
  void run(const Pass& pass, const op::LstmBackward& backward);
  void add_weight_gradients(const Pass& pass) const;

 private:
  fused::Sequence as_fused(const Pass& pass, const op::LstmForward& forward) const;
  void step_forward(const Pass& pass, const op::LstmForward& forward) const;
  void step_backward(const Pass& pass, const op::LstmBackward& backward, const Tensor& d_previous,
                     const Tensor& d_cell) const;
  std::int64_t first_position(const Pass& pass) const;
  Tensor previous(std::int64_t t) const;
  op::Cell cell_at(const op::LstmSequence& layer, std::int64_t first, std::int64_t step) const;

  const Wiring& wiring_;
  std::unique_ptr<Cell> cell_;
  Dropout dropout_;
  std::int64_t batch_;
  std::int64_t input_cols_;
  Tensor inputs_;  // [time + 1, batch, inputs + units]: x, and the dropped h before
  Tensor gates_;   // [time, batch, 4 units]
  Tensor cells_;   // [time + 1, batch, units]
};

}  // namespace baton::cells
