#include <utility>

#include "layers/blocks/blocks.h"

namespace baton::blocks {
namespace {

struct SoftmaxContext final : Context {
  Tensor input;     // [tokens, units]
  Tensor d_logits;  // [tokens, padded vocabulary]
};

class SoftmaxBlock final : public Block {
 public:
  explicit SoftmaxBlock(Softmax wiring)
      : Block({wiring.name, {wiring.input}, {wiring.prediction}, {wiring.weights}}),
        wiring_(std::move(wiring)) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    const Frame& frame = pass.frame;
    auto context = std::make_unique<SoftmaxContext>();
    const Tensor input = pass.value(wiring_.input);
    if (!frame.batch.labels) {
      pass.set_value(wiring_.prediction, logits_of(pass, input));
      return context;
    }

    const std::int64_t tokens = frame.batch.shape.tokens;
    context->input = pass.take(tokens, input.cols);
    pass.stream.run(op::Copy{.from = input, .to = context->input, .rows = frame.batch.token_rows});
    context->d_logits = logits_of(pass, context->input);
    const Tensor losses = pass.take_wide(1, tokens);
    pass.stream.run(op::CrossEntropy{.logits = context->d_logits,
                                     .vocabulary = wiring_.vocabulary,
                                     .labels = frame.batch.labels,
                                     .losses = losses,
                                     .step = frame.training ? frame.batch.step : nullptr,
                                     .state = frame.state});
    if (frame.state != nullptr) {
      pass.stream.run(
          op::Total{.from = losses, .total = &frame.state->loss_sum, .accumulate = true});
    }
    if (!frame.training) pass.set_value(wiring_.prediction, losses);
    return context;
  }

  void backward_input(const Pass& pass, Context& context) const override {
    const auto& saved = static_cast<SoftmaxContext&>(context);
    const Tensor d_input = pass.take(saved.input.rows, saved.input.cols);
    pass.stream.run(op::Product{saved.d_logits, pass.weights(wiring_.weights), d_input});
    pass.add_gradient(wiring_.input, {.from = d_input, .rows = pass.frame.batch.row_tokens});
  }

  void backward_weights(const Pass& pass, Context& context) const override {
    const auto& saved = static_cast<SoftmaxContext&>(context);
    pass.add_product_gradient(wiring_.weights, saved.d_logits, saved.input);
  }

 private:
  Tensor logits_of(const Pass& pass, const Tensor& input) const {
    const Tensor weights = pass.weights(wiring_.weights);
    const Tensor logits = pass.take(input.rows, weights.rows);
    pass.stream.run(op::Product{.a = input, .b = weights, .c = logits, .transpose_b = true});
    return logits;
  }

  Softmax wiring_;
};

}  // namespace

std::unique_ptr<Block> make(Softmax wiring) {
  return std::make_unique<SoftmaxBlock>(std::move(wiring));
}

}  // namespace baton::blocks
