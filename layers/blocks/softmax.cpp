// The output projection and the loss, as one block or split by vocabulary.

#include <optional>
#include <stdexcept>
#include <utility>

#include "layers/backend/fused.h"
#include "layers/blocks/blocks.h"

namespace baton::blocks {
namespace {

struct SoftmaxContext final : Context {
  Tensor input;                         // [tokens, units]
  Tensor logits;                        // [tokens, padded words]; the loss leaves their gradient
  Tensor summary;                       // What the loss makes of each row.
  Tensor sums;                          // [tokens, row sums], if the loss needs scratch
  Tensor d_input;                       // [tokens, units]
  std::optional<fused::Softmax> fused;  // If that has run, in place of making `logits`.
};

/// The softmax's rows that run with the pass's slice.
Tensor rows_in(const Pass& pass, const Tensor& matrix) {
  const Interval tokens = pass.slice.tokens(pass.frame.batch.shape);
  return matrix.slice_rows(tokens.begin, tokens.size());
}

Tensor entries_in(const Pass& pass, const Tensor& vector) {
  const Interval tokens = pass.slice.tokens(pass.frame.batch.shape);
  return vector.slice_cols(tokens.begin, tokens.size());
}

void add_to_total(const Pass& pass, const Tensor& losses) {
  if (pass.frame.state == nullptr) return;
  pass.stream.run(
      op::Total{.from = losses, .total = &pass.frame.state->loss_sum, .accumulate = true});
}

/// The product of the labelled rows with the weights, forward and back. The loss is a subclass's.
class Projection : public Block {
 protected:
  Projection(Softmax wiring, ValueId output)
      : Block({.name = wiring.name,
               .reads = {wiring.input},
               .writes = {output},
               .parameters = {wiring.weights},
               .runs_in_slices = true,
               .sliced_reads = {wiring.input}}),
        wiring_(std::move(wiring)) {}

  const Softmax& wiring() const { return wiring_; }
  const Loss& loss() const { return *wiring_.loss; }
  Tensor weights(const Pass& pass) const { return pass.weights(wiring_.weights); }

  std::unique_ptr<SoftmaxContext> lay_out(const Pass& pass, std::int64_t summary_rows,
                                          std::int64_t summary_cols) const {
    const std::int64_t tokens = pass.frame.batch.shape.tokens;
    auto context = std::make_unique<SoftmaxContext>();
    context->input = pass.take(tokens, weights(pass).cols);
    context->logits = pass.take(tokens, weights(pass).rows);
    context->summary = pass.take_fp32(summary_rows, summary_cols);
    if (pass.frame.training) context->d_input = pass.take(tokens, weights(pass).cols);
    return context;
  }

  /// False if the slice has no rows.
  bool gather(const Pass& pass, const SoftmaxContext& saved) const {
    if (rows_in(pass, saved.input).rows == 0) return false;
    pass.stream.run(op::Copy{.from = pass.value(wiring_.input),
                             .to = rows_in(pass, saved.input),
                             .rows = entries_in(pass, pass.frame.batch.token_rows),
                             .dropout = dropout(pass),
                             .mask_follows_source = true});
    return true;
  }

  Tensor project(const Pass& pass, const Tensor& input, const Tensor& logits) const {
    pass.stream.run(op::Gemm{.a = input, .b = weights(pass), .c = logits, .transpose_b = true});
    return logits;
  }

  /// The tokens of the slice's positions lie in its own rows, or in those of later slices.
  void project_back(const Pass& pass, const SoftmaxContext& saved) const {
    if (const Tensor d_logits = rows_in(pass, saved.logits); !saved.fused && d_logits.rows > 0) {
      pass.stream.run(op::Gemm{d_logits, weights(pass), rows_in(pass, saved.d_input)});
    }
    const BatchView& batch = pass.frame.batch;
    const Interval positions = pass.slice.positions(batch.shape.target_length);
    if (positions.size() == 0) return;
    pass.add_gradient(wiring_.input,
                      {.from = saved.d_input,
                       .rows = pass.slice.of_vector(batch.row_tokens, batch.shape.sentences),
                       .dropout = dropout(pass).from(positions.begin, 0)});
  }

  void backward_weights(const Pass& pass, Context& context) const override {
    const auto& saved = static_cast<SoftmaxContext&>(context);
    if (!saved.fused) return pass.add_product_gradient(wiring_.weights, saved.logits, saved.input);
    const Pass::WeightGradient sum = pass.weight_gradient(wiring_.weights);
    if (!pass.stream.run_fused({fused::SoftmaxWeights{*saved.fused, sum.tensor, sum.accumulate}})) {
      throw std::logic_error("the device declined to finish a softmax that it had begun");
    }
  }

 private:
  Dropout dropout(const Pass& pass) const {
    return pass.dropout(wiring_.dropout, wiring_.dropout_site);
  }

  Softmax wiring_;
};

/// Its summary is the losses, [1, tokens].
class SoftmaxBlock final : public Projection {
 public:
  explicit SoftmaxBlock(const Softmax& wiring) : Projection(wiring, wiring.prediction) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    if (!pass.frame.batch.labels) {
      const Tensor input = pass.value(wiring().input);
      pass.set_value(wiring().prediction,
                     project(pass, input, pass.take(input.rows, weights(pass).rows)));
      return std::make_unique<Context>();
    }
    const BatchShape& shape = pass.frame.batch.shape;
    auto context = lay_out(pass, 1, shape.tokens);
    if (shape.passes > 1) context->sums = pass.take_fp32(shape.tokens, loss().row_sums());
    continue_forward(pass, *context);
    return context;
  }

  void continue_forward(const Pass& pass, Context& context) const override {
    auto& saved = static_cast<SoftmaxContext&>(context);
    const Frame& frame = pass.frame;
    if (gather(pass, saved) && !run_fused(pass, saved)) {
      const Tensor logits = project(pass, rows_in(pass, saved.input), rows_in(pass, saved.logits));
      loss().compute(pass, {logits, 0, wiring().vocabulary, entries_in(pass, frame.batch.labels)},
                     rows_in(pass, saved.sums), entries_in(pass, saved.summary));
    }
    if (pass.slice.last()) add_to_total(pass, saved.summary);
    if (!frame.training) pass.set_value(wiring().prediction, saved.summary);
  }

  void backward_input(const Pass& pass, Context& context) const override {
    project_back(pass, static_cast<SoftmaxContext&>(context));
  }

 private:
  /// The fused kernels would read all the weights once more for each slice's weight gradient.
  bool run_fused(const Pass& pass, SoftmaxContext& saved) const {
    if (!pass.frame.training || !pass.slice.whole() || !loss().can_fuse()) return false;
    const fused::Softmax softmax{.input = saved.input,
                                 .weights = weights(pass),
                                 .vocabulary = wiring().vocabulary,
                                 .labels = pass.frame.batch.labels,
                                 .step = pass.frame.batch.step,
                                 .state = pass.frame.state,
                                 .losses = saved.summary,
                                 .d_input = saved.d_input,
                                 .scratch = saved.logits};
    if (pass.stream.run_fused({softmax})) saved.fused = softmax;
    return saved.fused.has_value();
  }
};

/// Its summary is the shard's sums, [tokens, row sums].
class ShardBlock final : public Projection {
 public:
  explicit ShardBlock(SoftmaxShard wiring)
      : Projection(std::move(wiring.softmax), wiring.sums),
        words_(wiring.words),
        sums_(wiring.sums) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    auto context = lay_out(pass, pass.frame.batch.shape.tokens, loss().row_sums());
    pass.set_value(sums_, context->summary);
    continue_forward(pass, *context);
    return context;
  }

  void continue_forward(const Pass& pass, Context& context) const override {
    const auto& saved = static_cast<SoftmaxContext&>(context);
    if (!gather(pass, saved)) return;
    project(pass, rows_in(pass, saved.input), rows_in(pass, saved.logits));
    loss().sum(pass, shard(pass, saved), rows_in(pass, saved.summary));
  }

  void backward_input(const Pass& pass, Context& context) const override {
    const auto& saved = static_cast<SoftmaxContext&>(context);
    if (rows_in(pass, saved.logits).rows > 0) {
      loss().differentiate(pass, shard(pass, saved), rows_in(pass, pass.gradient(sums_)));
    }
    project_back(pass, saved);
  }

 private:
  op::LogitShard shard(const Pass& pass, const SoftmaxContext& saved) const {
    return {rows_in(pass, saved.logits), words_.begin, words_.size(),
            entries_in(pass, pass.frame.batch.labels)};
  }

  Interval words_;
  ValueId sums_;
};

struct LossContext final : Context {
  Tensor sums;  // [tokens, row sums], of the whole vocabulary
};

/// It waits for all positions, which costs little: backward starts from the last of them anyway.
class LossBlock final : public Block {
 public:
  explicit LossBlock(ShardedLoss wiring)
      : Block({std::move(wiring.name), std::move(wiring.sums)}) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    const std::int64_t tokens = pass.frame.batch.shape.tokens;
    const std::int64_t width = pass.value(reads().front()).cols;
    const op::JoinShards join{.parts = pass.take_fp32(tokens, width * std::ssize(reads())),
                              .labels = pass.frame.batch.labels,
                              .sums = pass.take_fp32(tokens, width),
                              .losses = pass.take_fp32(1, tokens)};
    std::vector<op::Any> copies;
    for (const ValueId id : reads()) {
      const Tensor to = join.parts.slice_cols(width * std::ssize(copies), width);
      copies.emplace_back(op::Copy{pass.value(id), to});
    }
    pass.stream.run_together(copies);
    pass.stream.run(join);
    add_to_total(pass, join.losses);
    auto context = std::make_unique<LossContext>();
    context->sums = join.sums;
    return context;
  }

  void backward_input(const Pass& pass, Context& context) const override {
    for (const ValueId id : reads()) {
      pass.give_gradient(id, static_cast<LossContext&>(context).sums);
    }
  }

  void backward_weights(const Pass& /*pass*/, Context& /*context*/) const override {}
};

}  // namespace

std::unique_ptr<Block> make(const Softmax& wiring) {
  return std::make_unique<SoftmaxBlock>(wiring);
}

std::unique_ptr<Block> make(SoftmaxShard wiring) {
  return std::make_unique<ShardBlock>(std::move(wiring));
}

std::unique_ptr<Block> make(ShardedLoss wiring) {
  return std::make_unique<LossBlock>(std::move(wiring));
}

}  // namespace baton::blocks
