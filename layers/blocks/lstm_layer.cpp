#include <utility>

#include "layers/blocks/blocks.h"

namespace baton::blocks {
namespace {

struct LstmContext final : Context {
  op::LstmSequence layer;
};

Block::Declaration declare(const LstmLayer& wiring) {
  const LstmCell& cell = wiring.cell;
  std::vector<ValueId> reads = wiring.inputs;
  reads.insert(reads.end(), {cell.first.hidden, cell.first.cell});
  return {wiring.name,
          reads,
          {wiring.output, cell.last.hidden, cell.last.cell},
          {cell.weights, cell.bias}};
}

class LstmBlock final : public Block {
 public:
  explicit LstmBlock(LstmLayer wiring) : Block(declare(wiring)), wiring_(std::move(wiring)) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    const LstmCell& cell = wiring_.cell;
    auto context = std::make_unique<LstmContext>();
    const op::LstmSequence& layer = context->layer = prepare(pass);
    const bool keeps_state = cell.last.hidden != kNoId && (is_source() || !pass.frame.training);
    const Tensor last_cell = keeps_state ? pass.take_fp32(layer.batch, layer.units()) : Tensor{};
    pass.stream.run(op::LstmForward{layer, last_cell});

    const Tensor hidden = layer.hidden.slice_rows(layer.batch, layer.input.rows);
    if (keeps_state) {
      pass.set_value(cell.last.hidden, last_hidden(pass, hidden));
      pass.set_value(cell.last.cell, last_cell);
    }
    Tensor output = hidden;
    if (wiring_.reverse || cell.residual) {
      output = pass.take(hidden.rows, hidden.cols);
      pass.stream.run(op::Copy{.from = hidden,
                               .to = output,
                               .rows = reading_order(pass),
                               .addend = cell.residual ? pass.value(wiring_.inputs[0]) : Tensor{}});
    }
    pass.set_value(wiring_.output, output);
    return context;
  }

  void backward_input(const Pass& pass, Context& context) const override {
    const LstmCell& cell = wiring_.cell;
    const op::LstmSequence& layer = static_cast<LstmContext&>(context).layer;
    op::LstmBackward backward{.layer = layer,
                              .d_hidden = hidden_gradient(pass, layer),
                              .d_last_cell = pass.gradient(cell.last.cell),
                              .d_input = pass.take(layer.input.rows, layer.input.cols)};
    if (layer.first_cell) {
      backward.d_first_hidden = pass.take(layer.batch, layer.units());
      backward.d_first_cell = pass.take_fp32(layer.batch, layer.units());
    }
    pass.stream.run(backward);

    if (layer.first_cell) {
      pass.give_gradient(cell.first.hidden, backward.d_first_hidden);
      pass.give_gradient(cell.first.cell, backward.d_first_cell);
    }
    if (const Tensor d_output = pass.gradient(wiring_.output); cell.residual && d_output) {
      pass.give_gradient(wiring_.inputs[0], d_output);
    }
    std::int64_t col = 0;
    for (const ValueId input : wiring_.inputs) {
      const std::int64_t cols = pass.value(input).cols;
      pass.add_gradient(input, {.from = backward.d_input.slice_cols(col, cols),
                                .rows = reading_order(pass),
                                .dropout = dropout(pass).from(0, col)});
      col += cols;
    }
  }

  void backward_weights(const Pass& pass, Context& context) const override {
    const Pass::WeightGradient weights = pass.weight_gradient(wiring_.cell.weights);
    pass.stream.run(op::LstmWeightGradient{.layer = static_cast<LstmContext&>(context).layer,
                                           .d_weights = weights.tensor,
                                           .d_bias = pass.weight_gradient(wiring_.cell.bias).tensor,
                                           .accumulate = weights.accumulate});
  }

 private:
  bool is_source() const { return wiring_.side == Side::kSource; }

  Dropout dropout(const Pass& pass) const {
    return pass.dropout(wiring_.cell.dropout, wiring_.cell.dropout_site);
  }

  /// The rows in the order that the layer reads them, and back. Absent if that is their own order.
  Tensor reading_order(const Pass& pass) const {
    return wiring_.reverse ? pass.frame.batch.reversed_rows : Tensor{};
  }

  /// The inputs side by side, dropped and in reading order: [time, batch, cols]. Adds the copies
  /// that make it so.
  Tensor gather_input(const Pass& pass, std::int64_t cols, std::vector<op::Any>& copies) const {
    const Tensor first = pass.value(wiring_.inputs[0]);
    if (first.cols == cols && !wiring_.reverse && dropout(pass).rate == 0) return first;
    const Tensor input = pass.take(first.rows, cols);
    std::int64_t col = 0;
    for (const ValueId id : wiring_.inputs) {
      const Tensor part = pass.value(id);
      copies.emplace_back(op::Copy{.from = part,
                                   .to = input.slice_cols(col, part.cols),
                                   .rows = reading_order(pass),
                                   .dropout = dropout(pass).from(0, col),
                                   .mask_follows_source = wiring_.reverse});
      col += part.cols;
    }
    return input;
  }

  op::LstmSequence prepare(const Pass& pass) const {
    const LstmCell& cell = wiring_.cell;
    const Tensor weights = pass.weights(cell.weights);
    const std::int64_t units = weights.rows / 4;
    const std::int64_t batch = pass.frame.batch.shape.sentences;
    std::vector<op::Any> copies;
    const Tensor input = gather_input(pass, weights.cols - units, copies);
    const Tensor hidden = pass.take(input.rows + batch, units);
    copies.push_back(filling(pass.value(cell.first.hidden), hidden.at_time(0, batch)));
    pass.stream.run_together(copies);
    const std::size_t reserve = pass.device.lstm_reserve_bytes(
        {input.rows / batch, batch, input.cols, units, pass.work, pass.frame.training});
    // A decoder runs on into the padding, where no loss reads it.
    return {.batch = batch,
            .input = input,
            .weights = weights,
            .bias = pass.weights(cell.bias),
            .forget_bias = cell.forget_bias,
            .lengths = is_source() ? pass.frame.batch.source_lengths : Tensor{},
            .hidden = hidden,
            .first_cell = pass.value(cell.first.cell),
            .training = pass.frame.training,
            .reserve = pass.frame.arena->take_bytes(reserve)};
  }

  Tensor last_hidden(const Pass& pass, const Tensor& hidden) const {
    const std::int64_t batch = pass.frame.batch.shape.sentences;
    if (!is_source()) return hidden.slice_rows(hidden.rows - batch, batch);
    const Tensor last = pass.take(batch, hidden.cols);
    pass.stream.run(op::Copy{.from = hidden, .to = last, .rows = pass.frame.batch.last_rows});
    return last;
  }

  /// From the output and the last state, of which at least one has been read.
  Tensor hidden_gradient(const Pass& pass, const op::LstmSequence& layer) const {
    Tensor sum = pass.gradient(wiring_.output);
    const Tensor d_last = pass.gradient(wiring_.cell.last.hidden);
    if (!wiring_.reverse && !d_last) return sum;
    const Tensor d_hidden = pass.take(layer.input.rows, layer.units());
    if (sum && wiring_.reverse) {
      pass.stream.run(op::Copy{.from = sum, .to = d_hidden, .rows = reading_order(pass)});
      sum = d_hidden;
    }
    if (d_last) {
      pass.stream.run(op::Copy{
          .from = d_last, .to = d_hidden, .rows = pass.frame.batch.ending_here, .addend = sum});
    }
    return d_hidden;
  }

  LstmLayer wiring_;
};

}  // namespace

std::unique_ptr<Block> make(LstmLayer wiring) {
  return std::make_unique<LstmBlock>(std::move(wiring));
}

}  // namespace baton::blocks
