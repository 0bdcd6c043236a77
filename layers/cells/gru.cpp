// tensorflow/nmt's GRU. Its reset gate acts before the candidate's GEMM, so cuDNN's, where it acts
// afterwards, cannot stand in.

#include "layers/cells/parts.h"

namespace baton::cells {
namespace {

/// The parts of `gates`.
struct Gates {
  explicit Gates(const Tensor& all)
      : units(all.cols / 4),
        reset_and_update(all.slice_cols(0, 2 * units)),
        candidate(all.slice_cols(2 * units, units)),
        reset_hidden(all.last_cols(units)) {}

  std::int64_t units;
  Tensor reset_and_update;
  Tensor candidate;
  Tensor reset_hidden;
};

class Gru final : public Cell {
 public:
  explicit Gru(const Wiring& wiring) : ids_(wiring.parameters) {}

  void project(const Pass& pass, const Tensor& input, const Tensor& all) const override {
    const Gates gates(all);
    multiply(pass, input, kGateWeights, 0, gates.reset_and_update, false);
    multiply(pass, input, kCandidateWeights, 0, gates.candidate, false);
  }

  void project_back(const Pass& pass, const Tensor& all, const Tensor& d_input) const override {
    const Gates gates(all);
    multiply_back(pass, gates.reset_and_update, kGateWeights, 0, d_input, false);
    multiply_back(pass, gates.candidate, kCandidateWeights, 0, d_input, true);
  }

  void step(const Pass& pass, op::LstmStep step) override {
    const Gates gates(step.cell.gates);
    const std::int64_t first = cols(pass) - step.input.cols;
    const Tensor x = step.input.slice_cols(0, step.input.cols - gates.units);
    multiply(pass, step.input, kGateWeights, first, gates.reset_and_update, step.add_gates);
    if (x.cols > 0) multiply(pass, x, kCandidateWeights, first, gates.candidate, step.add_gates);
    pass.stream.run(op::CellMath{
        step.cell, op::GruGates{pass.weights(ids_[kGateBias]), step.input.last_cols(gates.units)}});
    multiply(pass, gates.reset_hidden, kCandidateWeights, first + x.cols, gates.candidate, true);
    pass.stream.run(
        op::CellMath{step.cell, op::GruState{pass.weights(ids_[kCandidateBias]), step.hidden}});
    pass_on(pass, step);
  }

  void step_back(const Pass& pass, const op::LstmStepBackward& step,
                 const Tensor& previous) override {
    const Gates gates(step.cell.gates);
    const Tensor d_hidden = hidden_gradient(pass, step, room_);
    pass.stream.run(op::CellMath{step.cell, op::GruStateBackward{d_hidden, step.d_cell}});
    multiply_back(pass, gates.candidate, kCandidateWeights, cols(pass) - gates.units, room_, false);
    pass.stream.run(op::CellMath{step.cell, op::GruGatesBackward{previous, room_}});
  }

  void back_to_input(const Pass& pass, const Tensor& all, const Tensor& d_input) const override {
    const Gates gates(all);
    const std::int64_t first = cols(pass) - d_input.cols;
    const Tensor d_x = d_input.slice_cols(0, d_input.cols - gates.units);
    pass.stream.run(op::Copy{room_, d_input.last_cols(gates.units)});
    if (d_x.cols > 0) multiply_back(pass, gates.candidate, kCandidateWeights, first, d_x, false);
    multiply_back(pass, gates.reset_and_update, kGateWeights, first, d_input, true);
  }

  void add_weight_gradients(const Pass& pass, const Tensor& all,
                            const Tensor& inputs) const override {
    const Gates gates(all);
    pass.add_product_gradient(ids_[kGateWeights], gates.reset_and_update, inputs);
    pass.add_bias_gradient(ids_[kGateBias], gates.reset_and_update);
    pass.add_bias_gradient(ids_[kCandidateBias], gates.candidate);
    const Pass::WeightGradient sum = pass.weight_gradient(ids_[kCandidateWeights]);
    std::int64_t first = 0;
    for (const Tensor& read :
         {inputs.slice_cols(0, inputs.cols - gates.units), gates.reset_hidden}) {
      pass.stream.run(op::Gemm{.a = gates.candidate,
                               .b = read,
                               .c = sum.tensor.slice_cols(first, read.cols),
                               .transpose_a = true,
                               .accumulate = sum.accumulate});
      first += read.cols;
    }
  }

 private:
  enum Parameter : std::uint8_t { kGateWeights, kGateBias, kCandidateWeights, kCandidateBias };

  std::int64_t cols(const Pass& pass) const { return pass.weights(ids_[kGateWeights]).cols; }

  /// `input` meets a matrix's columns from `first` on.
  void multiply(const Pass& pass, const Tensor& input, Parameter matrix, std::int64_t first,
                const Tensor& to, bool accumulate) const {
    pass.stream.run(op::Gemm{.a = input,
                             .b = pass.weights(ids_[matrix]).slice_cols(first, input.cols),
                             .c = to,
                             .transpose_b = true,
                             .accumulate = accumulate});
  }

  void multiply_back(const Pass& pass, const Tensor& d_sums, Parameter matrix, std::int64_t first,
                     const Tensor& d_input, bool accumulate) const {
    pass.stream.run(op::Gemm{.a = d_sums,
                             .b = pass.weights(ids_[matrix]).slice_cols(first, d_input.cols),
                             .c = d_input,
                             .accumulate = accumulate});
  }

  const std::vector<ParameterId>& ids_;
  Tensor room_;  // [batch, units]. After `step_back`: h's gradient by way of the candidate.
};

}  // namespace

Kind gru() {
  return {{{"gate_weights", 2},
           {"gate_bias", 2, 1.0F},
           {"candidate_weights", 1},
           {"candidate_bias", 1, 0.0F}},
          make_as<Gru>};
}

}  // namespace baton::cells
