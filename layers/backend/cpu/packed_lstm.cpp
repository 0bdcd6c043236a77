#include "layers/backend/cpu/packed_lstm.h"

#include <algorithm>

#include "layers/backend/stepwise_lstm.h"

namespace baton::cpu {

std::int64_t PackedLstm::count_rows(const op::LstmSequence& layer) {
  const auto* lengths = layer.lengths.as<std::int32_t>();
  batches_.clear();
  std::int64_t rows = 0;
  for (std::int64_t t = 0, batch = layer.batch; t < layer.time(); ++t) {
    while (batch > 0 && lengths[batch - 1] <= t) --batch;
    rows += batches_.emplace_back(batch);
  }
  return rows;
}

bool PackedLstm::run(Stream& stream, const op::LstmForward& forward) {
  const op::LstmSequence& layer = forward.layer;
  if (layer.training || !layer.lengths) return false;
  const std::int64_t rows = count_rows(layer);
  if (rows == 0 || rows == layer.input.rows) return false;

  const std::int64_t inputs = layer.input.cols;
  const std::int64_t units = layer.units();
  scratch_.resize(std::max<std::size_t>(scratch_.size(), layer.batch * units + rows * inputs));
  const Tensor cells = Tensor::dense(scratch_.data(), DType::kF32, layer.batch, units);
  const Tensor input = Tensor::dense(&scratch_[cells.size()], DType::kF32, rows, inputs);
  const Tensor gates = stepwise::gates_of(layer).slice_rows(0, rows);
  for (std::int64_t t = 0, row = 0; row < rows; row += batches_[t++]) {
    stream.run(op::Copy{layer.input.slice_rows(t * layer.batch, batches_[t]),
                        input.slice_rows(row, batches_[t])});
  }
  stream.run(op::Gemm{
      .a = input, .b = layer.weights.slice_cols(0, inputs), .c = gates, .transpose_b = true});

  // The cells change in place, so a sentence that has ended keeps its last one.
  stream.run(layer.first_cell ? op::Any(op::Copy{layer.first_cell, cells}) : op::Zero{cells});
  for (std::int64_t t = 0, row = 0; t < layer.time(); row += batches_[t++]) {
    const std::int64_t batch = batches_[t];
    const Tensor hidden = layer.hidden.at_time(t + 1, layer.batch);
    stream.run(op::Zero{hidden.slice_rows(batch, layer.batch - batch)});
    if (batch == 0) continue;
    stream.run(op::LstmStep{.input = layer.hidden.slice_rows(t * layer.batch, batch),
                            .weights = layer.weights.last_cols(units),
                            .bias = layer.bias,
                            .forget_bias = layer.forget_bias,
                            .cell = {.gates = gates.slice_rows(row, batch),
                                     .before = cells.slice_rows(0, batch),
                                     .after = cells.slice_rows(0, batch),
                                     .lengths = layer.lengths.slice_cols(0, batch),
                                     .position = static_cast<std::int32_t>(t)},
                            .add_gates = true,
                            .hidden = hidden.slice_rows(0, batch)});
  }
  if (forward.last_cell) stream.run(op::Copy{cells, forward.last_cell});
  return true;
}

}  // namespace baton::cpu
