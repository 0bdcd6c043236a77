// A recurrent layer. Its tensors have room for all positions, and a slice of time runs the ordinary
// operations on its own rows of them. So h passes to the next slice in place, and c by a pointer.

#include <optional>
#include <utility>

#include "layers/blocks/blocks.h"
#include "layers/cells/stepped_layer.h"

namespace baton::blocks {
namespace {

struct RnnContext final : Context {
  op::LstmSequence all;                        // Over all positions, without a reserve.
  std::vector<op::LstmSequence> slices;        // Those that have run and are not empty.
  Tensor output;                               // [time, batch, units]
  Tensor cell;                                 // [batch, units]: c after the latest slice
  std::optional<cells::SteppedLayer> stepped;  // Unless the back end runs the layer.

  std::size_t returned = 0;  // The slices that backward has been through.
  Tensor d_input;            // [time, batch, cols]
  Tensor d_hidden;           // [batch, units]: of the h that the earliest of those began with
  Tensor d_cell;             // Likewise.
};

Block::Declaration declare(const RnnLayer& wiring) {
  const RnnCell& cell = wiring.cell;
  std::vector<ValueId> reads = wiring.inputs;
  reads.insert(reads.end(), {cell.first.hidden, cell.first.cell});
  Block::Declaration all{
      wiring.name, reads, {wiring.output, cell.last.hidden, cell.last.cell}, cell.unit.parameters};
  // A reverse layer's first position is another one in each sentence.
  if (!wiring.reverse) {
    all.runs_in_slices = true;
    all.sliced_reads = wiring.inputs;
  }
  return all;
}

class RnnBlock final : public Block {
 public:
  explicit RnnBlock(RnnLayer wiring) : Block(declare(wiring)), wiring_(std::move(wiring)) {}

  std::unique_ptr<Context> forward(const Pass& pass) const override {
    auto context = std::make_unique<RnnContext>();
    lay_out(pass, *context);
    context->cell = context->all.first_cell;
    continue_forward(pass, *context);
    return context;
  }

  void continue_forward(const Pass& pass, Context& context) const override {
    auto& saved = static_cast<RnnContext&>(context);
    const RnnCell& cell = wiring_.cell;
    const op::LstmSequence& all = saved.all;
    const bool keeps_state =
        pass.slice.last() && cell.last.hidden != kNoId && (is_source() || !pass.frame.training);
    const bool empty = pass.in_slice(all.input).rows == 0;
    if (!empty) {
      const op::LstmSequence& layer = saved.slices.emplace_back(prepare(pass, saved));
      const bool passes_cell = keeps_state || !pass.slice.last();
      saved.cell = passes_cell ? pass.take_fp32(layer.batch, layer.units()) : Tensor{};
      run(pass, saved, op::LstmForward{layer, saved.cell});
    }

    const Tensor hidden = all.hidden.slice_rows(all.batch, all.input.rows);
    if (keeps_state) {
      pass.set_value(cell.last.hidden, last_hidden(pass, hidden));
      pass.set_value(cell.last.cell, saved.cell);
    }
    const bool copies_output = wiring_.reverse || cell.residual;
    if (pass.slice.first()) {
      saved.output = copies_output ? pass.take(hidden.rows, hidden.cols) : hidden;
      pass.set_value(wiring_.output, saved.output);
    }
    if (!copies_output || empty) return;
    const Tensor below = cell.residual ? pass.value(wiring_.inputs[0]) : Tensor{};
    pass.stream.run(op::Copy{.from = pass.in_slice(hidden),
                             .to = pass.in_slice(saved.output),
                             .rows = reading_order(pass),
                             .addend = pass.in_slice(below)});
  }

  void backward_input(const Pass& pass, Context& context) const override {
    auto& saved = static_cast<RnnContext&>(context);
    const bool empty = pass.in_slice(saved.all.input).rows == 0;
    if (!empty) run_backward(pass, saved);
    if (pass.slice.first() && saved.all.first_cell) {
      pass.whole().give_gradient(wiring_.cell.first.hidden, saved.d_hidden);
      pass.whole().give_gradient(wiring_.cell.first.cell, saved.d_cell);
    }
    if (empty) return;

    if (const Tensor d_output = pass.gradient(wiring_.output); wiring_.cell.residual && d_output) {
      pass.give_gradient(wiring_.inputs[0], pass.in_slice(d_output));
    }
    std::int64_t col = 0;
    Dropout mask = dropout(pass, saved.all);
    for (const ValueId input : wiring_.inputs) {
      const std::int64_t cols = pass.value(input).cols;
      pass.add_gradient(input, {.from = pass.in_slice(saved.d_input).slice_cols(col, cols),
                                .rows = reading_order(pass),
                                .dropout = mask});
      col += cols;
      mask = mask.from(0, cols - wiring_.cell.padding);
    }
  }

  void backward_weights(const Pass& pass, Context& context) const override {
    const auto& saved = static_cast<RnnContext&>(context);
    if (saved.stepped) return saved.stepped->add_weight_gradients(pass);
    if (!saved.all.gates) {
      for (const op::LstmSequence& layer : saved.slices) add_weight_gradient(pass, layer);
      return;
    }
    op::LstmSequence all = saved.all;
    all.reserve = saved.slices.front().reserve;
    add_weight_gradient(pass, all);
  }

 private:
  bool is_source() const { return wiring_.side == Side::kSource; }

  template <typename Operation>
  static void run(const Pass& pass, RnnContext& saved, const Operation& operation) {
    if (saved.stepped) return saved.stepped->run(pass, operation);
    pass.stream.run(operation);
  }

  /// For the rows of the pass's slice.
  Dropout dropout(const Pass& pass, const op::LstmSequence& all) const {
    return pass.dropout(wiring_.cell.dropout, wiring_.cell.dropout_site)
        .from(pass.slice.positions(all.time()).begin, 0);
  }

  /// The rows in the order that the layer reads them, and back. Absent if that is their own order.
  Tensor reading_order(const Pass& pass) const {
    return wiring_.reverse ? pass.frame.batch.reversed_rows : Tensor{};
  }

  /// Whether the inputs have to be put side by side, dropped or brought into reading order.
  bool gathers_input(const Pass& pass) const {
    return wiring_.inputs.size() > 1 || wiring_.reverse || !wiring_.cell.is_plain_lstm() ||
           pass.dropout(wiring_.cell.dropout, wiring_.cell.dropout_site).rate != 0;
  }

  void lay_out(const Pass& pass, RnnContext& saved) const {
    const RnnCell& cell = wiring_.cell;
    const Tensor weights = pass.weights(cell.unit.parameters.front());
    const Tensor first = pass.value(wiring_.inputs[0]);
    std::int64_t cols = 0;
    for (const ValueId id : wiring_.inputs) cols += pass.value(id).cols;
    const std::int64_t units = weights.cols - cols;
    op::LstmSequence& all = saved.all;
    // A decoder runs on into the padding, where no loss reads it.
    all = {.batch = pass.frame.batch.shape.sentences,
           .lengths = is_source() ? pass.frame.batch.source_lengths : Tensor{},
           .first_cell = pass.value(cell.first.cell),
           .training = pass.frame.training};
    if (cell.is_plain_lstm()) {
      all.input = gathers_input(pass) ? pass.take(first.rows, cols) : first;
      all.weights = weights;
      all.bias = pass.weights(cell.unit.parameters[cells::kLstmBias]);
      all.forget_bias = cell.unit.forget_bias;
    } else {
      const Dropout mask = cell.recurrent_mask(pass);
      all.input = saved.stepped.emplace(pass, cell.unit, mask, first.rows, cols, units).input();
    }
    all.hidden = pass.take(first.rows + all.batch, units);
    if (!saved.stepped && !pass.slice.whole() && pass.device.info().separate_gates) {
      all.gates = pass.take(first.rows, 4 * units);
    }
  }

  /// Fills in the slice's input, and the first h if nothing has run yet.
  void gather(const Pass& pass, const RnnContext& saved) const {
    const op::LstmSequence& all = saved.all;
    std::vector<op::Any> copies;
    std::int64_t col = 0;
    Dropout mask = dropout(pass, all);
    for (const ValueId id : wiring_.inputs) {
      if (!gathers_input(pass)) break;
      const Tensor part = pass.in_slice(pass.value(id));
      copies.emplace_back(op::Copy{.from = part,
                                   .to = pass.in_slice(all.input).slice_cols(col, part.cols),
                                   .rows = reading_order(pass),
                                   .dropout = mask,
                                   .mask_follows_source = wiring_.reverse});
      col += part.cols;
      mask = mask.from(0, part.cols - wiring_.cell.padding);
    }
    if (saved.slices.empty()) {
      copies.push_back(
          filling(pass.value(wiring_.cell.first.hidden), all.hidden.at_time(0, all.batch)));
    }
    if (!copies.empty()) pass.stream.run_together(copies);
  }

  op::LstmSequence prepare(const Pass& pass, const RnnContext& saved) const {
    gather(pass, saved);
    op::LstmSequence layer = saved.all;
    const Interval positions = pass.slice.positions(layer.time());
    layer.input = pass.in_slice(layer.input);
    layer.gates = pass.in_slice(layer.gates);
    layer.hidden =
        layer.hidden.slice_rows(positions.begin * layer.batch, layer.input.rows + layer.batch);
    layer.first_cell = saved.cell;
    if (layer.lengths && !pass.slice.whole()) {
      layer.lengths = pass.frame.batch.slice_lengths.slice_rows(pass.slice.index, 1);
    }
    if (saved.stepped) return layer;
    layer.reserve = pass.frame.arena->take_bytes(pass.device.lstm_reserve_bytes(
        {positions.size(), layer.batch, layer.input.cols, layer.units(), pass.work, layer.training,
         static_cast<bool>(layer.gates)}));
    return layer;
  }

  Tensor last_hidden(const Pass& pass, const Tensor& hidden) const {
    const std::int64_t batch = pass.frame.batch.shape.sentences;
    if (!is_source()) return hidden.slice_rows(hidden.rows - batch, batch);
    const Tensor last = pass.take(batch, hidden.cols);
    pass.stream.run(op::Copy{.from = hidden, .to = last, .rows = pass.frame.batch.last_rows});
    return last;
  }

  void run_backward(const Pass& pass, RnnContext& saved) const {
    const op::LstmSequence& layer = saved.slices[saved.slices.size() - ++saved.returned];
    op::LstmBackward backward{.layer = layer, .d_hidden = hidden_gradient(pass, layer, saved)};
    if (pass.slice.last()) {
      saved.d_input = pass.take(saved.all.input.rows, layer.input.cols);
      saved.d_cell = pass.gradient(wiring_.cell.last.cell);
    }
    backward.d_input = pass.in_slice(saved.d_input);
    backward.d_last_cell = saved.d_cell;
    if (layer.first_cell) {
      saved.d_hidden = backward.d_first_hidden = pass.take(layer.batch, layer.units());
      saved.d_cell = backward.d_first_cell = pass.take_fp32(layer.batch, layer.units());
    }
    run(pass, saved, backward);
  }

  /// From the output and the last state, of which at least one has been read, and the next slice.
  Tensor hidden_gradient(const Pass& pass, const op::LstmSequence& layer,
                         const RnnContext& saved) const {
    Tensor sum = pass.in_slice(pass.gradient(wiring_.output));
    const Tensor d_last = pass.gradient(wiring_.cell.last.hidden);
    // The residual connection has yet to read the output's gradient as it is.
    const bool keeps_sum = saved.d_hidden && wiring_.cell.residual && !d_last;
    if (wiring_.reverse || d_last || keeps_sum) {
      const Tensor d_hidden = pass.take(layer.input.rows, layer.units());
      if (sum && (wiring_.reverse || keeps_sum)) {
        pass.stream.run(op::Copy{.from = sum, .to = d_hidden, .rows = reading_order(pass)});
        sum = d_hidden;
      }
      if (d_last) {
        const Tensor ending = pass.slice.of_vector(pass.frame.batch.ending_here, layer.batch);
        pass.stream.run(op::Copy{.from = d_last, .to = d_hidden, .rows = ending, .addend = sum});
      }
      sum = d_hidden;
    }
    if (saved.d_hidden) {
      const Tensor latest = sum.at_time(layer.time() - 1, layer.batch);
      pass.stream.run(op::Copy{.from = saved.d_hidden, .to = latest, .addend = latest});
    }
    return sum;
  }

  void add_weight_gradient(const Pass& pass, const op::LstmSequence& layer) const {
    const std::vector<ParameterId>& ids = wiring_.cell.unit.parameters;
    const Pass::WeightGradient weights = pass.weight_gradient(ids[cells::kLstmWeights]);
    pass.stream.run(
        op::LstmWeightGradient{.layer = layer,
                               .d_weights = weights.tensor,
                               .d_bias = pass.weight_gradient(ids[cells::kLstmBias]).tensor,
                               .accumulate = weights.accumulate});
  }

  RnnLayer wiring_;
};

}  // namespace

std::unique_ptr<Block> make(RnnLayer wiring) {
  return std::make_unique<RnnBlock>(std::move(wiring));
}

}  // namespace baton::blocks
