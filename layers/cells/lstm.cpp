// The plain LSTM, for which back ends have a whole step as one operation.

#include "layers/cells/parts.h"

namespace baton::cells {
namespace {

class Lstm final : public OneMatrixCell {
 public:
  using OneMatrixCell::OneMatrixCell;

  void step(const Pass& pass, op::LstmStep step) override {
    step.weights = matrix(pass).last_cols(step.input.cols);
    step.bias = pass.weights(wiring().parameters[kLstmBias]);
    step.forget_bias = wiring().forget_bias;
    pass.stream.run(step);
  }

  void step_back(const Pass& pass, const op::LstmStepBackward& step,
                 const Tensor& /*previous*/) override {
    pass.stream.run(step);
  }

  void add_weight_gradients(const Pass& pass, const Tensor& gates,
                            const Tensor& inputs) const override {
    pass.add_product_gradient(wiring().parameters[kLstmWeights], gates, inputs);
    pass.add_bias_gradient(wiring().parameters[kLstmBias], gates);
  }
};

}  // namespace

Kind lstm() {
  return {{{"weights", 4}, {"bias", 4, 0.0F}}, make_as<Lstm>};
}

}  // namespace baton::cells
