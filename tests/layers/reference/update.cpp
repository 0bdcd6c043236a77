#include <cmath>

#include "tests/layers/reference/matrix.h"
#include "tests/layers/reference/operations.h"

namespace baton::reference {

void run(const op::PrepareUpdate& prepare) {
  double squares = 0;
  run(op::Total{prepare.squares, &squares});
  prepare_update(*prepare.state, squares, prepare.max_norm, prepare.dynamic_scale, prepare.adam);
}

void run(const op::Update& update) {
  if (update.state->skipped_in_a_row > 0) return;
  // For each row of the master, the row of the gradient that belongs to it.
  std::vector<std::int64_t> places(update.master.rows, -1);
  for (std::int64_t i = 0; i < update.gradient.rows; ++i) {
    const std::int64_t row = update.rows ? get_int(update.rows, i) : i;
    if (row >= 0) places[row] = i;
  }
  for (std::int64_t r = 0; r < update.master.rows; ++r) {
    if (!update.moves_every_row() && places[r] < 0) continue;
    for (std::int64_t c = 0; c < update.master.cols; ++c) {
      const double g =
          places[r] < 0 ? 0 : get(update.gradient, places[r], c) * update.state->gradient_factor;
      double direction = g;
      if (update.optimizer == Optimizer::kAdam) {
        const auto [beta1, beta2, epsilon] = update.adam;
        const double m = beta1 * get(update.first_moment, r, c) + (1.0 - beta1) * g;
        const double v = beta2 * get(update.second_moment, r, c) + (1.0 - beta2) * g * g;
        set(update.first_moment, r, c, m);
        set(update.second_moment, r, c, v);
        direction = update.state->adam_correction * m / (std::sqrt(v) + epsilon);
      }
      direction += update.weight_decay * get(update.master, r, c);
      put(update.master, r, c, -update.step->learning_rate * direction, true);
      set(update.weights, r, c, get(update.master, r, c));
      if (!update.average) continue;
      const double lead = get(update.master, r, c) - get(update.average, r, c);
      put(update.average, r, c, update.step->average_weight * lead, true);
    }
  }
}

void run(const op::Draw& draw) {
  const Tensor to = draw.to.flat();
  for (std::int64_t i = 0; i < to.cols; ++i) {
    set(to, 0, i, draw.scale * random::draw(draw.distribution, draw.key, draw.first_index + i));
  }
}

}  // namespace baton::reference
