// Runs the arithmetic of layers/backend/cells, with a block for each sentence.

#include "layers/backend/cells/gru.h"
#include "layers/backend/cells/layer_norm_lstm.h"
#include "layers/backend/cuda/kernels/device_math.cuh"
#include "layers/backend/cuda/kernels/launch.cuh"

namespace baton::cuda {
namespace {

constexpr int kMostThreads = 512;

template <typename T>
struct Row {
  using Work = T;

  template <typename Body>
  BATON_DEVICE void each(const Body& body) const {
    for (int j = threadIdx.x; j < units; j += blockDim.x) body(j);
  }
  template <typename Term>
  BATON_DEVICE float sum(const Term& term) const {
    float total = 0;
    each([&](int j) { total += term(j); });
    return block_reduce(total, Plus());
  }
  static BATON_DEVICE float sigmoid(float x) { return sigmoid_for<T>(x); }
  static BATON_DEVICE float tanh(float x) { return tanh_for<T>(x); }

  std::int64_t index;
  int units;
};

template <typename T, typename Op>
__global__ void __launch_bounds__(kMostThreads) compute_rows(const op::Cell cell, const Op op) {
  await_inputs();
  let_next_start();
  cell_math::compute(cell, op, Row<T>{blockIdx.x, static_cast<int>(cell.after.cols)});
}

template <typename Op>
void launch_rows(const Queue& queue, const Op& op, const op::Cell& cell) {
  const auto units = static_cast<int>(cell.after.cols);
  const unsigned threads = units < kMostThreads ? round_up<int>(units, kWarp) : kMostThreads;
  with_type(cell.gates.type, [&]<typename T>() {
    start(queue, compute_rows<T, Op>, {static_cast<unsigned>(cell.after.rows), threads}, cell, op);
  });
}

}  // namespace

void launch(const Queue& queue, const op::CellMath& math) {
  std::visit([&](const auto& known) { launch_rows(queue, known, math.cell); }, math.work);
}

}  // namespace baton::cuda
