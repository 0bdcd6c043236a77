#include <utility>

#include "layers/blocks/blocks.h"

namespace baton::blocks {
namespace {

class EmbeddingBlock final : public Block {
 public:
  explicit EmbeddingBlock(Embedding wiring)
      : Block({wiring.name, {}, wiring.outputs, {wiring.table}}), wiring_(std::move(wiring)) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    const Tensor table = pass.weights(wiring_.table);
    const SideView& side = pass.frame.batch.side(wiring_.side);
    const Tensor& words = pass.frame.training ? side.kept : side.words;
    const Tensor vectors = pass.take(words.cols, table.cols);  // [time, batch, units]
    pass.stream.run(op::Copy{.from = table, .to = vectors, .rows = words});
    for (const ValueId output : wiring_.outputs) pass.set_value(output, vectors);
    return std::make_unique<Context>();
  }

  void backward_input(const Pass& /*pass*/, Context& /*context*/) const override {}

  void backward_weights(const Pass& pass, Context& /*context*/) const override {
    const SideView& side = pass.frame.batch.side(wiring_.side);
    for (const ValueId output : wiring_.outputs) {
      const Pass::WeightGradient touched = pass.weight_gradient(wiring_.table);
      pass.stream.run(op::SumGroups{.from = pass.gradient(output),
                                    .order = side.order,
                                    .starts = side.starts,
                                    .to = touched.tensor.slice_rows(0, side.starts.cols - 1),
                                    .accumulate = touched.accumulate});
    }
  }

 private:
  Embedding wiring_;
};

}  // namespace

std::unique_ptr<Block> make(Embedding wiring) {
  return std::make_unique<EmbeddingBlock>(std::move(wiring));
}

}  // namespace baton::blocks
