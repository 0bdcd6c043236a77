// tensorflow/nmt's layer_norm_lstm.

#include "layers/cells/parts.h"

namespace baton::cells {
namespace {

class LayerNormLstm final : public OneMatrixCell {
 public:
  using OneMatrixCell::OneMatrixCell;

  void step(const Pass& pass, op::LstmStep step) override {
    pass.stream.run(op::Gemm{.a = step.input,
                             .b = matrix(pass).last_cols(step.input.cols),
                             .c = step.cell.gates,
                             .transpose_b = true,
                             .accumulate = step.add_gates});
    pass.stream.run(op::CellMath{step.cell, op::LayerNormLstm{norms(pass), step.hidden}});
    pass_on(pass, step);
  }

  void step_back(const Pass& pass, const op::LstmStepBackward& step,
                 const Tensor& /*previous*/) override {
    const Tensor d_hidden = hidden_gradient(pass, step, d_hidden_);
    pass.stream.run(op::CellMath{
        step.cell,
        op::LayerNormLstmBackward{norms(pass), d_hidden, step.d_cell, vector_gradients(pass)}});
  }

  Tensor vector_gradients(const Pass& pass) override {
    if (!d_vectors_) {
      d_vectors_ = take_for_each_sentence(pass);
      pass.stream.run(op::Zero{d_vectors_});
    }
    return d_vectors_;
  }

  void add_weight_gradients(const Pass& pass, const Tensor& gates,
                            const Tensor& inputs) const override {
    const std::int64_t width = d_vectors_.cols / 2;
    pass.add_product_gradient(wiring().parameters[kWeights], gates, inputs);
    pass.add_bias_gradient(wiring().parameters[kGain], d_vectors_.slice_cols(0, width));
    pass.add_bias_gradient(wiring().parameters[kShift], d_vectors_.last_cols(width));
  }

 private:
  enum Parameter : std::uint8_t { kWeights, kGain, kShift };

  Tensor take_for_each_sentence(const Pass& pass) const {
    const Tensor gain = pass.weights(wiring().parameters[kGain]);
    return pass.take_fp32(pass.frame.batch.shape.sentences, 2 * gain.cols);
  }

  op::LayerNorms norms(const Pass& pass) {
    if (!scratch_) scratch_ = take_for_each_sentence(pass);
    return {pass.weights(wiring().parameters[kGain]), pass.weights(wiring().parameters[kShift]),
            wiring().forget_bias, scratch_};
  }

  Tensor scratch_;    // [batch, 10 units]
  Tensor d_vectors_;  // [batch, 10 units]
  Tensor d_hidden_;   // [batch, units]
};

}  // namespace

Kind layer_norm_lstm() {
  return {{{"weights", 4}, {"gain", op::kNorms, 1.0F}, {"shift", op::kNorms, 0.0F}},
          make_as<LayerNormLstm>};
}

}  // namespace baton::cells
