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

class ShardBlock final : public Block {
 public:
  explicit ShardBlock(EmbeddingShard wiring)
      : Block({wiring.name, {}, {wiring.output}, {wiring.table}}), wiring_(std::move(wiring)) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    const Tensor table = pass.weights(wiring_.table);
    const Tensor rows = pass.frame.batch.side(wiring_.side).shard_rows.slice_rows(wiring_.shard, 1);
    const Tensor vectors = pass.take(rows.cols, table.cols);  // [time, batch, units]
    pass.stream.run(op::Copy{.from = table, .to = vectors, .rows = rows});
    pass.set_value(wiring_.output, vectors);
    return std::make_unique<Context>();
  }

  void backward_input(const Pass& /*pass*/, Context& /*context*/) const override {}

  void backward_weights(const Pass& pass, Context& /*context*/) const override {
    const SideView& side = pass.frame.batch.side(wiring_.side);
    const Pass::WeightGradient sum = pass.weight_gradient(wiring_.table);
    const std::int64_t words = wiring_.words.size();
    if (!sum.accumulate && words < sum.tensor.rows) {
      pass.stream.run(op::Zero{sum.tensor.slice_rows(words, sum.tensor.rows - words)});
    }
    pass.stream.run(op::SumGroups{.from = pass.gradient(wiring_.output),
                                  .order = side.order,
                                  .starts = side.starts.slice_cols(wiring_.words.begin, words + 1),
                                  .to = sum.tensor.slice_rows(0, words),
                                  .accumulate = sum.accumulate});
  }

 private:
  EmbeddingShard wiring_;
};

class SumBlock final : public Block {
 public:
  explicit SumBlock(EmbeddingSum wiring)
      : Block({std::move(wiring.name), std::move(wiring.parts), std::move(wiring.outputs)}) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    const Tensor sum = add_up(pass, reads(), pass.frame.values);
    for (const ValueId output : writes()) pass.set_value(output, sum);
    return std::make_unique<Context>();
  }

  void backward_input(const Pass& pass, Context& /*context*/) const override {
    const Tensor sum = add_up(pass, writes(), pass.frame.gradients);
    for (const ValueId part : reads()) pass.give_gradient(part, sum);
  }

  void backward_weights(const Pass& /*pass*/, Context& /*context*/) const override {}

 private:
  static Tensor add_up(const Pass& pass, const std::vector<ValueId>& ids,
                       const std::vector<Tensor>& by_id) {
    Tensor sum = by_id[ids.front()];
    if (ids.size() == 1) return sum;
    const Tensor total = pass.take(sum.rows, sum.cols);
    for (std::size_t i = 1; i < ids.size(); ++i) {
      pass.stream.run(
          op::Copy{.from = by_id[ids[i]], .to = total, .addend = std::exchange(sum, total)});
    }
    return total;
  }
};

}  // namespace

std::unique_ptr<Block> make(EmbeddingShard wiring) {
  return std::make_unique<ShardBlock>(std::move(wiring));
}

std::unique_ptr<Block> make(EmbeddingSum wiring) {
  return std::make_unique<SumBlock>(std::move(wiring));
}

std::unique_ptr<Block> make(Embedding wiring) {
  return std::make_unique<EmbeddingBlock>(std::move(wiring));
}

}  // namespace baton::blocks
