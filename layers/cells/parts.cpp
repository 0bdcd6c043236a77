#include "layers/cells/parts.h"

namespace baton::cells {

void OneMatrixCell::project(const Pass& pass, const Tensor& input, const Tensor& gates) const {
  pass.stream.run(op::Gemm{
      .a = input, .b = matrix(pass).slice_cols(0, input.cols), .c = gates, .transpose_b = true});
}

void OneMatrixCell::project_back(const Pass& pass, const Tensor& gates,
                                 const Tensor& d_input) const {
  pass.stream.run(op::Gemm{gates, matrix(pass).slice_cols(0, d_input.cols), d_input});
}

void OneMatrixCell::back_to_input(const Pass& pass, const Tensor& gates,
                                  const Tensor& d_input) const {
  pass.stream.run(op::Gemm{gates, matrix(pass).last_cols(d_input.cols), d_input});
}

void pass_on(const Pass& pass, const op::LstmStep& step) {
  Tensor sum = step.hidden;
  if (step.output || (step.residual && step.dropped)) {
    sum = step.output ? step.output : step.dropped;
    pass.stream.run(op::Copy{.from = step.hidden, .to = sum, .addend = step.residual});
  }
  if (!step.dropped) return;
  pass.stream.run(op::Copy{.from = sum, .to = step.dropped, .dropout = step.dropout});
}

Tensor hidden_gradient(const Pass& pass, const op::LstmStepBackward& step, Tensor& room) {
  if (!room) room = pass.take(step.d_cell.rows, step.d_cell.cols);
  Tensor sum = step.d_output;
  const auto add = [&](const Tensor& term, const Dropout& dropout) {
    pass.stream.run(op::Copy{.from = term, .to = room, .addend = sum, .dropout = dropout});
    sum = room;
  };
  if (step.above) {
    pass.stream.run(op::Gemm{step.above, step.weights, step.product});
    add(step.product.slice_cols(0, room.cols), step.dropout);
  }
  if (step.d_residual && step.d_residual.data != sum.data) {
    pass.stream.run(filling(sum, step.d_residual));
  }
  if (step.d_recurrent) add(step.d_recurrent, {});
  return sum;
}

}  // namespace baton::cells
