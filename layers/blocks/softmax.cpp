#include <optional>
#include <utility>

#include "layers/backend/fused.h"
#include "layers/blocks/blocks.h"

namespace baton::blocks {
namespace {

struct SoftmaxContext final : Context {
  Tensor input;                         // [tokens, units]
  Tensor d_logits;                      // [tokens, padded vocabulary]
  Tensor d_input;                       // [tokens, units]
  std::optional<fused::Softmax> fused;  // If that has run, in place of making `d_logits`.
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
      pass.set_value(wiring_.prediction, logits_of(pass, input, take_logits(pass, input)));
      return context;
    }

    const std::int64_t tokens = frame.batch.shape.tokens;
    context->input = pass.take(tokens, input.cols);
    pass.stream.run(op::Copy{.from = input,
                             .to = context->input,
                             .rows = frame.batch.token_rows,
                             .dropout = dropout(pass),
                             .mask_follows_source = true});
    context->d_logits = take_logits(pass, context->input);
    const Tensor losses = pass.take_fp32(1, tokens);
    if (frame.training) {
      context->d_input = pass.take(tokens, input.cols);
      if (wiring_.label_smoothing == 0) context->fused = try_fused(pass, *context, losses);
    }
    if (!context->fused) {
      pass.stream.run(op::CrossEntropy{.logits = logits_of(pass, context->input, context->d_logits),
                                       .vocabulary = wiring_.vocabulary,
                                       .labels = frame.batch.labels,
                                       .losses = losses,
                                       .step = frame.training ? frame.batch.step : nullptr,
                                       .state = frame.state,
                                       .label_smoothing = wiring_.label_smoothing});
    }
    if (frame.state != nullptr) {
      pass.stream.run(
          op::Total{.from = losses, .total = &frame.state->loss_sum, .accumulate = true});
    }
    if (!frame.training) pass.set_value(wiring_.prediction, losses);
    return context;
  }

  void backward_input(const Pass& pass, Context& context) const override {
    const auto& saved = static_cast<SoftmaxContext&>(context);
    if (!saved.fused) {
      pass.stream.run(op::Gemm{saved.d_logits, pass.weights(wiring_.weights), saved.d_input});
    }
    pass.add_gradient(
        wiring_.input,
        {.from = saved.d_input, .rows = pass.frame.batch.row_tokens, .dropout = dropout(pass)});
  }

  void backward_weights(const Pass& pass, Context& context) const override {
    const auto& saved = static_cast<SoftmaxContext&>(context);
    if (!saved.fused)
      return pass.add_product_gradient(wiring_.weights, saved.d_logits, saved.input);
    const Pass::WeightGradient sum = pass.weight_gradient(wiring_.weights);
    if (!pass.stream.run_fused({fused::SoftmaxWeights{*saved.fused, sum.tensor, sum.accumulate}})) {
      throw std::logic_error("the device declined to finish a softmax that it had begun");
    }
  }

 private:
  Dropout dropout(const Pass& pass) const {
    return pass.dropout(wiring_.dropout, wiring_.dropout_site);
  }

  Tensor take_logits(const Pass& pass, const Tensor& input) const {
    return pass.take(input.rows, pass.weights(wiring_.weights).rows);
  }

  Tensor logits_of(const Pass& pass, const Tensor& input, const Tensor& logits) const {
    pass.stream.run(op::Gemm{
        .a = input, .b = pass.weights(wiring_.weights), .c = logits, .transpose_b = true});
    return logits;
  }

  std::optional<fused::Softmax> try_fused(const Pass& pass, const SoftmaxContext& context,
                                          const Tensor& losses) const {
    const fused::Softmax softmax{.input = context.input,
                                 .weights = pass.weights(wiring_.weights),
                                 .vocabulary = wiring_.vocabulary,
                                 .labels = pass.frame.batch.labels,
                                 .step = pass.frame.batch.step,
                                 .state = pass.frame.state,
                                 .losses = losses,
                                 .d_input = context.d_input,
                                 .scratch = context.d_logits};
    if (!pass.stream.run_fused({softmax})) return std::nullopt;
    return softmax;
  }

  Softmax wiring_;
};

}  // namespace

std::unique_ptr<Block> make(Softmax wiring) {
  return std::make_unique<SoftmaxBlock>(std::move(wiring));
}

}  // namespace baton::blocks
