// Runs the arithmetic of layers/backend/cells, a sentence at a time.

#include "layers/backend/cells/gru.h"
#include "layers/backend/cells/layer_norm_lstm.h"
#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

constexpr std::int64_t kCostOfUnit = 40;

struct Row {
  using Work = float;

  template <typename Body>
  void each(const Body& body) const {
#pragma omp simd
    for (int j = 0; j < units; ++j) body(j);
  }
  template <typename Term>
  float sum(const Term& term) const {
    return sum_of(units, term);
  }
  static float sigmoid(float x) {
    return fast_sigmoid(x);
  }
  static float tanh(float x) {
    return fast_tanh(x);
  }

  std::int64_t index;
  int units;
};

BATON_VECTORISED void compute_row(const op::CellMath& math, const Row& row) {
  std::visit([&](const auto& known) { cell_math::compute(math.cell, known, row); }, math.work);
}

}  // namespace

void run(const op::CellMath& math) {
  const Tensor& state = math.cell.after;
  parallel_for(state.rows, kCostOfUnit * state.cols, [&](std::int64_t index) {
    compute_row(math, {index, static_cast<int>(state.cols)});
  });
}

}  // namespace baton::cpu
