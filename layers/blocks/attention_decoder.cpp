// The input-feeding loop. Only what depends on the position before stays inside it: the
// embedding's share of the first layer, every weight gradient and the gradient of the memory are
// each one operation over all positions, even when the loop runs in slices of time.

#include <algorithm>
#include <utility>

#include "layers/backend/fused.h"
#include "layers/blocks/attention_heads.h"
#include "layers/blocks/blocks.h"

namespace baton::blocks {
namespace {

struct Layer {
  std::unique_ptr<cells::Cell> cell;
  /// [time + 1, batch, cols]: all that the layer's weights multiply. That is the dropped
  /// [embedding, context before] or output below, and then its own h before.
  Tensor inputs;
  Tensor gates;    // [time, batch, 4 units]; backward turns them into their gradient
  Tensor cells;    // [time + 1, batch, units]
  Tensor outputs;  // [time, batch, units]; only on top, and under a residual layer
  Tensor d_loop;   // [batch, cols in the loop]: the gradient of `inputs` at one position
  Tensor d_cell;   // [batch, units]
};

/// One micro-batch's run through the loop, forward and back.
class DecoderContext final : public Context {
 public:
  DecoderContext(const AttentionDecoder& wiring, const Pass& pass)
      : wiring_(wiring),
        batch_(pass.frame.batch.shape.sentences),
        rows_(pass.value(wiring.input).rows),
        time_(rows_ / batch_),
        units_(pass.value(wiring.keys).cols),
        width_(pass.value(wiring.values).cols),
        memory_{.keys = pass.value(wiring.keys),
                .values = pass.value(wiring.values),
                .lengths = pass.frame.batch.source_lengths,
                .score_weights = pass.take_fp32(1, units_),
                .additive = wiring.query_weights != kNoId},
        contexts_(pass.take(rows_ + batch_, width_)),
        alignments_(pass.take_fp32(rows_, wiring.heads * memory_.length())) {
    for (std::size_t l = 0; l < wiring.cells.size(); ++l) {
      const bool output_is_read = l + 1 == wiring.cells.size() || wiring.cells[l + 1].residual;
      layers_.push_back({.cell = cells::make(wiring.cells[l].unit),
                         .inputs = pass.take(rows_ + batch_, weights(pass, l).cols),
                         .gates = pass.take(rows_, 4 * units_),
                         .cells = pass.take_fp32(rows_ + batch_, units_),
                         .outputs = output_is_read ? pass.take(rows_, units_) : Tensor{}});
    }
    queries_ = memory_.additive ? pass.take(rows_, units_) : top();
  }

  void forward(const Pass& pass) {
    if (pass.slice.first()) start(pass);
    if (!can_fuse(pass) || !pass.stream.run_fused({as_fused(pass)})) step_forward(pass);
    pass.set_value(wiring_.output, top());
    pass.set_value(wiring_.contexts, contexts_.slice_rows(wiring_.lagged ? 0 : batch_, rows_));
    if (pass.frame.training) return;
    pass.set_value(wiring_.alignment, mean_alignments(pass));
    pass.set_value(wiring_.last_context, at(contexts_, time_));
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      pass.set_value(wiring_.cells[l].last.hidden, pass.contiguous(hidden_before(l, time_)));
      pass.set_value(wiring_.cells[l].last.cell, at(layers_[l].cells, time_));
    }
  }

  void backward_input(const Pass& pass) {
    if (pass.slice.last()) start_backward(pass);
    fill_context_gradients(pass);
    if (!can_fuse(pass) || !pass.stream.run_fused({as_fused_backward(pass)})) step_backward(pass);
    if (pass.slice.first()) finish_backward(pass.whole());
  }

  void backward_weights(const Pass& pass) const {
    for (const Layer& layer : layers_) {
      layer.cell->add_weight_gradients(pass, layer.gates, layer.inputs.slice_rows(0, rows_));
    }
    if (mixes_state()) pass.add_product_gradient(wiring_.state_weights, d_contexts_, top());
    if (memory_.additive) pass.add_product_gradient(wiring_.query_weights, d_queries_, top());
    if (wiring_.direction == kNoId && wiring_.gain == kNoId) return;

    const Tensor d_weights = pass.take_fp32(1, units_);
    pass.stream.run(op::SumRows{d_score_weights_, d_weights});
    const Pass::WeightGradient direction = pass.weight_gradient(wiring_.direction);
    const Pass::WeightGradient gain = pass.weight_gradient(wiring_.gain);
    pass.stream.run(
        op::ScoreWeightsBackward{.direction = pass.weights(wiring_.direction),
                                 .gain = pass.weights(wiring_.gain),
                                 .d_weights = d_weights,
                                 .d_direction = direction.tensor,
                                 .d_gain = gain.tensor,
                                 .accumulate = direction.accumulate || gain.accumulate});
  }

 private:
  Tensor at(const Tensor& sequence, std::int64_t t) const { return sequence.at_time(t, batch_); }
  Tensor top() const { return layers_.back().outputs; }
  bool mixes_state() const { return wiring_.state_weights != kNoId; }

  Tensor weights(const Pass& pass, std::size_t l) const {
    return pass.weights(wiring_.cells[l].unit.parameters.front());
  }

  Dropout dropout(const Pass& pass, std::size_t l) const {
    return pass.dropout(wiring_.cells[l].dropout, wiring_.cells[l].dropout_site);
  }

  /// For the context that the first layer reads beside the embedding at position t.
  Dropout context_dropout(const Pass& pass, std::int64_t t) const {
    return dropout(pass, 0).from(t, units_ - wiring_.cells[0].padding);
  }

  Tensor hidden_before(std::size_t l, std::int64_t t) const {
    return at(layers_[l].inputs, t).last_cols(units_);
  }

  /// The gradient of the h that layer `l` read at the latest position that it has been back to.
  Tensor recurrent_gradient(const Pass& pass, std::size_t l) const {
    const Tensor d_hidden = layers_[l].d_loop.last_cols(units_);
    pass.drop(d_hidden, wiring_.cells[l].recurrent_mask(pass));
    return d_hidden;
  }

  Tensor mean_alignments(const Pass& pass) const {
    if (wiring_.heads == 1) return alignments_;
    const Tensor mean = pass.take_fp32(rows_, memory_.length());
    pass.stream.run(op::MeanOfHeads{alignments_, mean});
    return mean;
  }

  Tensor fed_context(std::int64_t t) const {
    return at(layers_[0].inputs, t).slice_cols(units_, width_);
  }

  op::Cell cell(const Pass& pass, std::size_t l, std::int64_t t) const {
    const Layer& layer = layers_[l];
    const Tensor first = t == 0 ? pass.value(wiring_.cells[l].first.cell) : Tensor{};
    return {.gates = at(layer.gates, t),
            .before = first ? first : at(layer.cells, t),
            .after = at(layer.cells, t + 1)};
  }

  /// With one position there is nothing to gain from a separate product.
  bool embedding_is_hoisted() const { return time_ > 1; }

  bool can_fuse(const Pass& pass) const { return pass.slice.positions(time_).size() > 1; }

  fused::Loop as_fused(const Pass& pass) const {
    const Interval positions = pass.slice.positions(time_);
    const std::int64_t first = positions.begin;
    const auto with_next = [&](const Tensor& states) {
      return states.slice_rows(first * batch_, (positions.size() + 1) * batch_);
    };
    fused::Loop loop{.memory = memory_,
                     .state_weights = pass.weights(wiring_.state_weights),
                     .query_weights = pass.weights(wiring_.query_weights),
                     .queries = memory_.additive ? pass.in_slice(queries_) : Tensor{},
                     .contexts = pass.in_slice(contexts_.slice_rows(batch_, rows_)),
                     .alignments = pass.in_slice(alignments_)};
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      const RnnCell& wired = wiring_.cells[l];
      const Tensor inputs = with_next(layers_[l].inputs);
      loop.layers.push_back(
          {.cell = cells::as_fused(pass, wired.unit),
           .gates = pass.in_slice(layers_[l].gates),
           .hidden = inputs.last_cols(units_),
           .recurrent_dropout = wired.recurrent_mask(pass),
           .first_cell = cell(pass, l, first).before,
           .cells = with_next(layers_[l].cells),
           .outputs = pass.in_slice(layers_[l].outputs),
           .inputs = l == 0 ? inputs.slice_cols(units_, width_) : inputs.slice_cols(0, units_),
           .dropout = l == 0 ? context_dropout(pass, first) : dropout(pass, l).from(first, 0),
           .residual = wired.residual});
    }
    return loop;
  }

  fused::LoopBackward as_fused_backward(const Pass& pass) const {
    const auto from_next_slice = [&](const Tensor& gradient) {
      return pass.slice.last() ? Tensor{} : gradient;
    };
    const Tensor d_input = layers_[0].d_loop.slice_cols(0, width_);
    fused::LoopBackward backward{.loop = as_fused(pass),
                                 .d_outputs = pass.in_slice(pass.gradient(wiring_.output)),
                                 .d_contexts = pass.in_slice(d_contexts_),
                                 .d_scores = pass.in_slice(d_scores_),
                                 .d_queries = pass.in_slice(d_queries_),
                                 .d_last_input = from_next_slice(d_input),
                                 .d_first_input = d_input,
                                 .scratch = d_output_};
    for (const Layer& layer : layers_) {
      const Tensor d_hidden = layer.d_loop.last_cols(units_);
      backward.states.push_back({.d_last_hidden = from_next_slice(d_hidden),
                                 .d_last_cell = from_next_slice(layer.d_cell),
                                 .d_first_hidden = d_hidden,
                                 .d_first_cell = layer.d_cell,
                                 .d_vectors = layer.cell->vector_gradients(pass)});
    }
    return backward;
  }

  void step_forward(const Pass& pass) const {
    const Interval positions = pass.slice.positions(time_);
    for (std::int64_t t = positions.begin; t < positions.end; ++t) {
      for (std::size_t l = 0; l < layers_.size(); ++l) step_layer(pass, l, t);
      attend(pass, t);
    }
  }

  void step_backward(const Pass& pass) const {
    if (pass.slice.last()) {
      for (const Layer& layer : layers_) pass.stream.run(op::Zero{layer.d_cell});
    }
    const Interval positions = pass.slice.positions(time_);
    for (std::int64_t t = positions.end - 1; t >= positions.begin; --t) {
      step_layer_back(pass, layers_.size() - 1, t, attend_back(pass, t));
      for (std::size_t l = layers_.size() - 1; l > 0; --l) {
        step_layer_back(pass, l - 1, t, from_layer_above(pass, l, t));
      }
      if (t > 0 || pass.value(wiring_.cells[0].first.cell)) back_through_first_layer(pass, t);
    }
  }

  void start(const Pass& pass) const {
    pass.stream.run(op::ScoreWeights{pass.weights(wiring_.direction), pass.weights(wiring_.gain),
                                     memory_.score_weights});
    const Tensor embedding = layers_[0].inputs.slice_rows(0, rows_).slice_cols(0, units_);
    std::vector<op::Any> copies{
        op::Copy{.from = pass.value(wiring_.input), .to = embedding, .dropout = dropout(pass, 0)}};
    // A first context is only ever given while decoding, so it needs no dropout.
    const Tensor context = pass.value(wiring_.first_context);
    copies.push_back(filling(context, fed_context(0)));
    if (wiring_.lagged) copies.push_back(filling(context, at(contexts_, 0)));
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      const State& first = wiring_.cells[l].first;
      op::Any hidden = filling(pass.value(first.hidden), hidden_before(l, 0));
      if (auto* copy = std::get_if<op::Copy>(&hidden)) {
        copy->dropout = wiring_.cells[l].recurrent_mask(pass);
      }
      copies.push_back(hidden);
      if (!pass.value(first.cell)) copies.emplace_back(op::Zero{at(layers_[l].cells, 0)});
    }
    pass.stream.run_together(copies);
    if (embedding_is_hoisted()) layers_[0].cell->project(pass, embedding, layers_[0].gates);
  }

  void step_layer(const Pass& pass, std::size_t l, std::int64_t t) const {
    const RnnCell& wired = wiring_.cells[l];
    const Layer& layer = layers_[l];
    const bool hoisted = l == 0 && embedding_is_hoisted();
    const std::int64_t cols = layer.inputs.cols - (hoisted ? units_ : 0);
    op::LstmStep step{.input = at(layer.inputs, t).last_cols(cols),
                      .cell = cell(pass, l, t),
                      .add_gates = hoisted,
                      .hidden = hidden_before(l, t + 1),
                      .residual = wired.residual ? at(layers_[l - 1].outputs, t) : Tensor{},
                      .output = at(layer.outputs, t)};
    if (l + 1 < layers_.size()) {
      step.dropped = at(layers_[l + 1].inputs, t).slice_cols(0, units_);
      step.dropout = dropout(pass, l + 1).from(t, 0);
    }
    layer.cell->step(pass, step);
    pass.drop(step.hidden, wired.recurrent_mask(pass));
  }

  void attend(const Pass& pass, std::int64_t t) const {
    const auto project = [&](ParameterId id, const Tensor& to) {
      pass.stream.run(
          op::Gemm{.a = at(top(), t), .b = pass.weights(id), .c = to, .transpose_b = true});
    };
    const Tensor context = at(contexts_, t + 1);
    if (memory_.additive) project(wiring_.query_weights, at(queries_, t));
    if (mixes_state()) project(wiring_.state_weights, context);
    run_heads(pass.stream,
              op::Attend{.memory = memory_,
                         .query = at(queries_, t),
                         .alignment = at(alignments_, t),
                         .addend = mixes_state() ? context : Tensor{},
                         .context = context,
                         .dropped = t + 1 < time_ ? fed_context(t + 1) : Tensor{},
                         .dropout = context_dropout(pass, t + 1)},
              wiring_.heads);
  }

  void start_backward(const Pass& pass) {
    for (std::size_t l = 0; l < layers_.size(); ++l) {
      layers_[l].d_loop = pass.take(batch_, (l == 0 ? width_ : units_) + units_);
      layers_[l].d_cell = pass.take_fp32(batch_, units_);
    }
    d_scores_ = pass.take_fp32(rows_, alignments_.cols);
    d_output_ = pass.take(batch_, units_);
    product_ = pass.take(batch_, units_);
    if (memory_.additive) d_queries_ = pass.take(rows_, units_);

    const Tensor given = pass.gradient(wiring_.contexts);
    d_contexts_ = given && !wiring_.lagged ? given : pass.take(rows_, width_);
  }

  /// Contexts that lag have their gradient one position later, and unread ones have none.
  void fill_context_gradients(const Pass& pass) const {
    const Tensor given = pass.gradient(wiring_.contexts);
    if (given && !wiring_.lagged) return;
    const Tensor to = pass.in_slice(d_contexts_);
    const std::int64_t next = (pass.slice.positions(time_).begin + 1) * batch_;
    const std::int64_t shifted = given ? std::min(to.rows, rows_ - next) : 0;
    if (shifted > 0) {
      pass.stream.run(op::Copy{given.slice_rows(next, shifted), to.slice_rows(0, shifted)});
    }
    if (shifted < to.rows) pass.stream.run(op::Zero{to.slice_rows(shifted, to.rows - shifted)});
  }

  /// The gradients of the context and the h that the first layer read at position t.
  void back_through_first_layer(const Pass& pass, std::int64_t t) const {
    const Layer& first = layers_[0];
    first.cell->back_to_input(pass, at(first.gates, t), first.d_loop);
  }

  /// Returns the ways in which the top layer's output gets its gradient.
  op::LstmStepBackward attend_back(const Pass& pass, std::int64_t t) const {
    const Tensor given = at(pass.gradient(wiring_.output), t);
    const Tensor d_query = memory_.additive ? at(d_queries_, t) : d_output_;
    run_heads(pass.stream,
              op::AttendBackward{
                  .memory = memory_,
                  .query = at(queries_, t),
                  .alignment = at(alignments_, t),
                  .d_context = at(d_contexts_, t),
                  .d_dropped = t + 1 < time_ ? layers_[0].d_loop.slice_cols(0, width_) : Tensor{},
                  .dropout = context_dropout(pass, t + 1),
                  .d_scores = at(d_scores_, t),
                  .addend = memory_.additive ? Tensor{} : given,
                  .d_query = d_query},
              wiring_.heads);

    const Tensor query_weights = pass.weights(wiring_.query_weights);
    if (!mixes_state()) {
      if (!memory_.additive) return {.d_output = d_output_};
      return {.above = d_query, .weights = query_weights, .product = product_, .d_output = given};
    }
    if (memory_.additive) {
      if (given) pass.stream.run(op::Copy{given, d_output_});
      pass.stream.run(op::Gemm{.a = d_query,
                               .b = query_weights,
                               .c = d_output_,
                               .accumulate = static_cast<bool>(given)});
    }
    return {.above = at(d_contexts_, t),
            .weights = pass.weights(wiring_.state_weights),
            .product = product_,
            .d_output = d_output_};
  }

  /// The ways in which the output below layer `l` gets its gradient.
  op::LstmStepBackward from_layer_above(const Pass& pass, std::size_t l, std::int64_t t) const {
    const Layer& layer = layers_[l];
    const op::LstmStepBackward step{.above = at(layer.gates, t),
                                    .weights = layer.cell->matrix(pass),
                                    .product = layer.d_loop,
                                    .dropout = dropout(pass, l).from(t, 0),
                                    .d_output = wiring_.cells[l].residual ? d_output_ : Tensor{}};
    if (step.weights) return step;
    layer.cell->back_to_input(pass, step.above, layer.d_loop);
    pass.stream.run(op::Copy{.from = layer.d_loop.slice_cols(0, units_),
                             .to = d_output_,
                             .addend = step.d_output,
                             .dropout = step.dropout});
    return {.d_output = d_output_};
  }

  void step_layer_back(const Pass& pass, std::size_t l, std::int64_t t,
                       op::LstmStepBackward step) const {
    if (wiring_.cells[l].residual) step.d_residual = d_output_;
    if (t + 1 < time_) step.d_recurrent = recurrent_gradient(pass, l);
    step.cell = cell(pass, l, t);
    step.d_cell = layers_[l].d_cell;
    layers_[l].cell->step_back(pass, step, hidden_before(l, t));
  }

  void finish_backward(const Pass& pass) {
    const op::MemoryBackward memory{.memory = memory_,
                                    .queries = queries_,
                                    .alignments = alignments_,
                                    .d_scores = d_scores_,
                                    .d_contexts = d_contexts_,
                                    .d_keys = pass.take(memory_.keys.rows, units_),
                                    .d_values = pass.take(memory_.keys.rows, width_),
                                    .d_score_weights = pass.take_fp32(batch_, units_)};
    run_heads(pass.stream, memory, wiring_.heads);
    d_score_weights_ = memory.d_score_weights;
    pass.give_gradient(wiring_.keys, memory.d_keys);
    pass.give_gradient(wiring_.values, memory.d_values);

    for (std::size_t l = 0; l < layers_.size(); ++l) {
      const State& first = wiring_.cells[l].first;
      if (!pass.value(first.cell)) continue;
      pass.give_gradient(first.hidden, recurrent_gradient(pass, l));
      pass.give_gradient(first.cell, layers_[l].d_cell);
    }

    const Tensor d_embedding = pass.take(rows_, units_);
    layers_[0].cell->project_back(pass, layers_[0].gates, d_embedding);
    pass.add_gradient(wiring_.input, {.from = d_embedding, .dropout = dropout(pass, 0)});
  }

  const AttentionDecoder& wiring_;
  std::int64_t batch_;
  std::int64_t rows_;
  std::int64_t time_;
  std::int64_t units_;
  std::int64_t width_;  // Of a context.
  op::Memory memory_;
  Tensor contexts_;    // [time + 1, batch, width]
  Tensor alignments_;  // [time, batch, heads, source length]
  Tensor queries_;     // [time, batch, units]
  std::vector<Layer> layers_;

  Tensor d_contexts_;       // [time, batch, width]
  Tensor d_scores_;         // [time, batch, heads, source length]
  Tensor d_queries_;        // [time, batch, units], if the scores are additive
  Tensor d_score_weights_;  // [batch, units]
  Tensor d_output_;         // [batch, units]: on its way down the layers at one position
  Tensor product_;          // [batch, units]
};

Block::Declaration declare(const AttentionDecoder& wiring) {
  Block::Declaration all{
      wiring.name,
      {wiring.input, wiring.keys, wiring.values, wiring.first_context},
      {wiring.output, wiring.contexts, wiring.last_context, wiring.alignment},
      {wiring.query_weights, wiring.direction, wiring.gain, wiring.state_weights}};
  for (const RnnCell& cell : wiring.cells) {
    all.reads.insert(all.reads.end(), {cell.first.hidden, cell.first.cell});
    all.writes.insert(all.writes.end(), {cell.last.hidden, cell.last.cell});
    all.parameters.insert(all.parameters.end(), cell.unit.parameters.begin(),
                          cell.unit.parameters.end());
  }
  all.runs_in_slices = true;
  return all;
}

class DecoderBlock final : public Block {
 public:
  explicit DecoderBlock(AttentionDecoder wiring)
      : Block(declare(wiring)), wiring_(std::move(wiring)) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    auto loop = std::make_unique<DecoderContext>(wiring_, pass);
    loop->forward(pass);
    return loop;
  }

  void continue_forward(const Pass& pass, Context& context) const override {
    static_cast<DecoderContext&>(context).forward(pass);
  }

  void backward_input(const Pass& pass, Context& context) const override {
    static_cast<DecoderContext&>(context).backward_input(pass);
  }

  void backward_weights(const Pass& pass, Context& context) const override {
    static_cast<DecoderContext&>(context).backward_weights(pass);
  }

 private:
  AttentionDecoder wiring_;
};

}  // namespace

std::unique_ptr<Block> make(AttentionDecoder wiring) {
  return std::make_unique<DecoderBlock>(std::move(wiring));
}

}  // namespace baton::blocks
