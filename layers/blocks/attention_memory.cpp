#include <utility>

#include "layers/blocks/blocks.h"

namespace baton::blocks {
namespace {

struct MemoryContext final : Context {
  Tensor memory;  // [source length, batch, cols]
};

class MemoryBlock final : public Block {
 public:
  explicit MemoryBlock(AttentionMemory wiring)
      : Block({wiring.name,
               wiring.inputs,
               {wiring.keys, wiring.values},
               {wiring.key_weights, wiring.key_bias, wiring.value_weights}}),
        wiring_(std::move(wiring)) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    auto context = std::make_unique<MemoryContext>();
    const Tensor memory = context->memory = join_inputs(pass);
    pass.set_value(wiring_.keys, project(pass, memory, wiring_.key_weights, wiring_.key_bias));
    pass.set_value(wiring_.values, projects_values()
                                       ? project(pass, memory, wiring_.value_weights, kNoId)
                                       : memory);
    return context;
  }

  void backward_input(const Pass& pass, Context& context) const override {
    const Tensor& memory = static_cast<MemoryContext&>(context).memory;
    const Tensor d_values = pass.gradient(wiring_.values);
    const bool raw_values = d_values && !projects_values();
    const Tensor d_memory = raw_values ? d_values : pass.take(memory.rows, memory.cols);
    pass.stream.run(op::Gemm{.a = pass.gradient(wiring_.keys),
                             .b = pass.weights(wiring_.key_weights),
                             .c = d_memory,
                             .accumulate = raw_values});
    if (projects_values()) {
      pass.stream.run(op::Gemm{.a = d_values,
                               .b = pass.weights(wiring_.value_weights),
                               .c = d_memory,
                               .accumulate = true});
    }
    std::int64_t col = 0;
    for (const ValueId input : wiring_.inputs) {
      const std::int64_t cols = pass.value(input).cols;
      pass.give_gradient(input, d_memory.slice_cols(col, cols));
      col += cols;
    }
  }

  void backward_weights(const Pass& pass, Context& context) const override {
    const Tensor& memory = static_cast<MemoryContext&>(context).memory;
    const Tensor d_keys = pass.gradient(wiring_.keys);
    pass.add_product_gradient(wiring_.key_weights, d_keys, memory);
    if (wiring_.key_bias != kNoId) pass.add_bias_gradient(wiring_.key_bias, d_keys);
    if (projects_values()) {
      pass.add_product_gradient(wiring_.value_weights, pass.gradient(wiring_.values), memory);
    }
  }

 private:
  bool projects_values() const { return wiring_.value_weights != kNoId; }

  Tensor join_inputs(const Pass& pass) const {
    const Tensor first = pass.value(wiring_.inputs[0]);
    if (wiring_.inputs.size() == 1) return first;
    const Tensor memory = pass.take(first.rows, pass.weights(wiring_.key_weights).cols);
    std::int64_t col = 0;
    for (const ValueId input : wiring_.inputs) {
      const Tensor part = pass.value(input);
      pass.stream.run(op::Copy{part, memory.slice_cols(col, part.cols)});
      col += part.cols;
    }
    return memory;
  }

  static Tensor project(const Pass& pass, const Tensor& memory, ParameterId weights,
                        ParameterId bias) {
    const Tensor result = pass.take(memory.rows, pass.weights(weights).rows);
    if (bias != kNoId)
      pass.stream.run(op::Copy{pass.weights(bias).repeat_row(result.rows), result});
    pass.stream.run(op::Gemm{.a = memory,
                             .b = pass.weights(weights),
                             .c = result,
                             .transpose_b = true,
                             .accumulate = bias != kNoId});
    return result;
  }

  AttentionMemory wiring_;
};

}  // namespace

std::unique_ptr<Block> make(AttentionMemory wiring) {
  return std::make_unique<MemoryBlock>(std::move(wiring));
}

}  // namespace baton::blocks
