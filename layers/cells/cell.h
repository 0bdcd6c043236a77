#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "layers/backend/fused.h"
#include "layers/block.h"
#include "layers/model_config.h"

/// Recurrent cells, run a position at a time. A cell reads [x; h], carries c in fp32 beside h, and
/// keeps 4H `gates` for each position. A GRU's c is its h again, unrounded and never dropped.
namespace baton::cells {

struct Wiring {
  UnitType type = UnitType::kLstm;
  std::vector<ParameterId> parameters;  ///< In the order of `Kind::parameters`.
  float forget_bias = 0;
};

/// One layer's cell, at work on one micro-batch. Steps are described as the LSTM's are in ops.h,
/// except that the cell fills in its own weights.
class Cell {
 public:
  virtual ~Cell() = default;

  /// Starts the gates of many positions with the share of `input`, the first columns of x.
  virtual void project(const Pass& pass, const Tensor& input, const Tensor& gates) const = 0;
  /// The gradient of that input, once the gates have theirs.
  virtual void project_back(const Pass& pass, const Tensor& gates, const Tensor& d_input) const = 0;

  /// The step's input is the columns of [x; h] that were not projected.
  virtual void step(const Pass& pass, op::LstmStep step) = 0;
  /// `previous` is the h that the step read. Positions come from the last to the first.
  virtual void step_back(const Pass& pass, const op::LstmStepBackward& step,
                         const Tensor& previous) = 0;
  /// The gradient of the step's input, for the position of the latest `step_back`.
  virtual void back_to_input(const Pass& pass, const Tensor& gates,
                             const Tensor& d_input) const = 0;
  /// If `back_to_input` is just gates times a matrix, that matrix. Another step can then do it.
  virtual Tensor matrix(const Pass& /*pass*/) const { return {}; }
  /// If the cell sums its vectors' gradients as it goes back: fused::StateGradient::d_vectors.
  virtual Tensor vector_gradients(const Pass& /*pass*/) { return {}; }

  /// For all positions. `inputs` is [x; h].
  virtual void add_weight_gradients(const Pass& pass, const Tensor& gates,
                                    const Tensor& inputs) const = 0;
};

/// A matrix [outputs x H, columns of [x; h]], or with `start` a vector [1, outputs x H] of that.
struct ParameterShape {
  const char* name = "";
  int outputs = 0;
  std::optional<float> start;
};

struct Kind {
  std::vector<ParameterShape> parameters;
  /// The cell refers to the wiring.
  std::unique_ptr<Cell> (*make)(const Wiring& wiring) = nullptr;
};

/// The plain LSTM's parameters, which a back end's own layers and loops read too.
enum LstmParameter : std::uint8_t { kLstmWeights, kLstmBias };

Kind lstm();
Kind gru();
Kind layer_norm_lstm();

const Kind& kind_of(UnitType type);

fused::Cell as_fused(const Pass& pass, const Wiring& wiring);

inline std::unique_ptr<Cell> make(const Wiring& wiring) {
  return kind_of(wiring.type).make(wiring);
}

}  // namespace baton::cells
