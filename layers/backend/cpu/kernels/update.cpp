#include <cmath>
#include <numeric>

#include "layers/backend/cpu/kernels/kernels.h"
#include "layers/backend/cpu/kernels/rows.h"
#include "layers/backend/cpu/kernels/vector_math.h"
#include "layers/backend/cpu/runtime/threads.h"

namespace baton::cpu {
namespace {

constexpr std::int64_t kCostOfUpdate = 4;
constexpr std::int64_t kCostOfDraw = 32;

template <typename Gradient>
void apply_adam(const op::Update& update, std::int64_t first, std::int64_t count,
                const Gradient& gradient) {
  float* master = update.master.as<float>() + first;
  float* m = update.first_moment.as<float>() + first;
  float* v = update.second_moment.as<float>() + first;
  const float rate = update.step->learning_rate * update.state->adam_correction;
  const float beta1 = update.adam.beta1;
  const float beta2 = update.adam.beta2;
  const float epsilon = update.adam.epsilon;
#pragma omp simd
  for (std::int64_t j = 0; j < count; ++j) {
    const float g = gradient(j);
    m[j] = beta1 * m[j] + (1 - beta1) * g;
    v[j] = beta2 * v[j] + (1 - beta2) * g * g;
    master[j] -= rate * m[j] / (std::sqrt(v[j]) + epsilon);
  }
}

/// Updates `count` elements of the flat parameters. A null gradient counts as zeros.
BATON_VECTORISED void apply(const op::Update& update, std::int64_t first, std::int64_t count,
                            const float* gradient) {
  float* master = update.master.as<float>() + first;
  const float factor = update.state->gradient_factor;
  const float rate = update.step->learning_rate;
  if (update.weight_decay != 0) {
    const float decay = rate * update.weight_decay;
    generate(master, count, [=](std::int64_t j) { return master[j] - decay * master[j]; });
  }
  if (update.optimizer == Optimizer::kSgd) {
    generate(master, gradient != nullptr ? count : 0,
             [=](std::int64_t j) { return master[j] - rate * (gradient[j] * factor); });
  } else if (gradient != nullptr) {
    apply_adam(update, first, count, [=](std::int64_t j) { return gradient[j] * factor; });
  } else {
    apply_adam(update, first, count, [](std::int64_t /*j*/) { return 0.0F; });
  }
  if (update.weights) combine(update.weights.as<float>() + first, count, master);
  if (!update.average) return;
  float* average = update.average.as<float>() + first;
  const float share = update.step->average_weight;
  generate(average, count,
           [=](std::int64_t j) { return average[j] + share * (master[j] - average[j]); });
}

void update_table(const op::Update& update) {
  const std::int64_t cols = update.master.cols;
  const std::int32_t* rows = ints_of(update.rows);
  const std::int32_t* end = std::find(rows, rows + update.rows.cols, -1);
  if (!update.moves_every_row()) {
    parallel_for(end - rows, kCostOfUpdate * cols, [&](std::int64_t i) {
      apply(update, rows[i] * cols, cols, row_of(update.gradient, i));
    });
    return;
  }
  parallel_for(update.master.rows, kCostOfUpdate * cols, [&](std::int64_t row) {
    const std::int32_t* place = std::lower_bound(rows, end, row);
    const bool touched = place != end && *place == row;
    apply(update, row * cols, cols, touched ? row_of(update.gradient, place - rows) : nullptr);
  });
}

}  // namespace

void run(const op::PrepareUpdate& prepare) {
  const double* squares = prepare.squares.as<double>();
  prepare_update(*prepare.state, std::accumulate(squares, squares + prepare.squares.cols, 0.0),
                 prepare.max_norm, prepare.dynamic_scale, prepare.adam);
}

void run(const op::Update& update) {
  if (update.state->skipped_in_a_row > 0) return;
  if (update.rows) {
    update_table(update);
    return;
  }
  parallel_pieces(1, update.master.size(), kCostOfUpdate, [&](const Piece& piece) {
    apply(update, piece.first, piece.count, update.gradient.as<float>() + piece.first);
  });
}

void run(const op::Draw& draw) {
  parallel_pieces(1, draw.to.size(), kCostOfDraw, [&](const Piece& piece) {
    for (std::int64_t i = piece.first; i < piece.first + piece.count; ++i) {
      draw.to.as<float>()[i] =
          draw.scale * random::draw(draw.distribution, draw.key, draw.first_index + i);
    }
  });
}

}  // namespace baton::cpu
