#pragma once

#include "layers/cells/cell.h"

/// What several cells have in common.
namespace baton::cells {

template <typename Made>
std::unique_ptr<Cell> make_as(const Wiring& wiring) {
  return std::make_unique<Made>(wiring);
}

/// A cell whose gates start as one GEMM of [x; h] with its first parameter.
class OneMatrixCell : public Cell {
 public:
  explicit OneMatrixCell(const Wiring& wiring) : wiring_(wiring) {}

  void project(const Pass& pass, const Tensor& input, const Tensor& gates) const override;
  void project_back(const Pass& pass, const Tensor& gates, const Tensor& d_input) const override;
  void back_to_input(const Pass& pass, const Tensor& gates, const Tensor& d_input) const override;
  Tensor matrix(const Pass& pass) const override { return pass.weights(wiring_.parameters[0]); }

 protected:
  const Wiring& wiring() const { return wiring_; }

 private:
  const Wiring& wiring_;
};

/// Fills a step's `output` and `dropped` from its `hidden`.
void pass_on(const Pass& pass, const op::LstmStep& step);

/// Adds up the gradient of a step's h', and fills its `d_residual`. The result may lie in `room`,
/// which is taken if it is absent.
Tensor hidden_gradient(const Pass& pass, const op::LstmStepBackward& step, Tensor& room);

}  // namespace baton::cells
