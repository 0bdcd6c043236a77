#pragma once

#include <cstdint>

#include "layers/backend/random.h"

// What changes from one update to the next lives in device memory, in these structures, so that
// a recorded update can be replayed.

namespace baton {

/// Written by the host for each update.
struct StepInputs {
  std::uint64_t dropout_key = 0;  ///< random::key_for(seed, Use::kDropout, step).
  float learning_rate = 0;
  float loss_weight = 1;     ///< One over the sentences in the global batch.
  float average_weight = 0;  ///< The share of the new weights in their moving average.
};

/// Kept by the device. The host reads it when it reports or saves.
struct TrainState {
  double loss_sum = 0;       ///< Token losses, since the host last cleared the sum.
  double norm_sum = 0;       ///< Gradient norms of the applied updates before clipping, likewise.
  std::int64_t updates = 0;  ///< Applied so far. Adam's bias correction counts these.
  std::int32_t skipped = 0;  ///< Updates skipped since the host last cleared the count.
  std::int32_t skipped_in_a_row = 0;
  std::int32_t updates_at_scale = 0;  ///< Applied since the loss scale last changed.
  float loss_scale = 1;
  float gradient_factor = 1;  ///< Undoes the loss scale, and clips.
  float adam_correction = 1;  ///< sqrt(1 - beta2^updates) / (1 - beta1^updates).
};

enum class Optimizer : std::uint8_t { kSgd, kAdam };

inline constexpr float kAdamBeta1 = 0.9F;
inline constexpr float kAdamBeta2 = 0.999F;
inline constexpr float kAdamEpsilon = 1e-8F;

struct Adam {
  float beta1 = kAdamBeta1;
  float beta2 = kAdamBeta2;
  float epsilon = kAdamEpsilon;
};

/// fp16 starts at this loss scale, halves it on an overflow and doubles it after a calm stretch.
inline constexpr float kInitialLossScale = 4096;
inline constexpr float kMaxLossScale = 16777216;
inline constexpr std::int32_t kUpdatesBeforeScaleGrows = 2000;

/// By squaring. A GPU has one thread for this, which `pow` would hold up for microseconds.
BATON_SHARED double whole_power(double base, std::int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) result *= exponent % 2 == 1 ? base : 1;
  return result;
}

/// Decides the coming update from the sum of the squares of all (loss-scaled) gradients. It is
/// skipped if that is not finite, which leaves `skipped_in_a_row` above zero.
BATON_SHARED void prepare_update(TrainState& state, double squares, float max_norm,
                                 bool dynamic_scale, const Adam& adam = {}) {
  const double norm = sqrt(squares) / state.loss_scale;
  if (!(norm < HUGE_VAL)) {
    ++state.skipped;
    ++state.skipped_in_a_row;
    state.updates_at_scale = 0;
    if (dynamic_scale) state.loss_scale = fmaxf(state.loss_scale / 2, 1);
    return;
  }
  const double clip = max_norm > 0 && norm > max_norm ? max_norm / norm : 1;
  ++state.updates;
  state.skipped_in_a_row = 0;
  state.norm_sum += norm;
  state.gradient_factor = static_cast<float>(clip / state.loss_scale);
  state.adam_correction = static_cast<float>(sqrt(1 - whole_power(adam.beta2, state.updates)) /
                                             (1 - whole_power(adam.beta1, state.updates)));
  if (dynamic_scale && ++state.updates_at_scale >= kUpdatesBeforeScaleGrows) {
    state.loss_scale = fminf(state.loss_scale * 2, kMaxLossScale);
    state.updates_at_scale = 0;
  }
}

/// The dropout factors of one row.
struct RowMask {
  std::uint64_t key = 0;
  std::uint32_t first_unit = 0;
  std::uint32_t threshold = 0;  ///< Zero keeps every unit.
  float scale = 1;

  /// Zero if the unit in column `col` is dropped, else 1 / (1 - rate).
  BATON_SHARED float operator()(std::uint32_t col) const {
    return random::bits(key, first_unit + col) >= threshold ? scale : 0.0F;
  }

  /// From `Dropout::of_site` to the mask of one row. The sentence is its place in the global batch.
  BATON_SHARED RowMask at(std::int32_t sentence, std::int32_t position) const {
    const auto row =
        static_cast<std::uint64_t>(sentence) << 32 | static_cast<std::uint32_t>(position);
    return {random::derive(key, row), first_unit, threshold, scale};
  }
};

/// Dropout on a sequence `[time, batch, units]`. The mask is a function of (seed, step, site,
/// sentence in the global batch, position, unit), so backward recomputes it and stores nothing.
struct Dropout {
  float rate = 0;                           ///< Zero turns it off, and then no pointer is read.
  const StepInputs* step = nullptr;         ///< On the device.
  const std::int32_t* sentences = nullptr;  ///< [batch] on the device: places in the global batch.
  std::int32_t batch = 1;
  std::uint32_t site = 0;           ///< Which layer's input this is.
  std::int32_t first_position = 0;  ///< The position of row 0.
  std::int32_t first_unit = 0;      ///< The unit of column 0.

  /// What all rows have in common.
  BATON_SHARED RowMask of_site() const {
    return {random::derive(step->dropout_key, site), static_cast<std::uint32_t>(first_unit),
            static_cast<std::uint32_t>(rate * 0x1p32F), 1 / (1 - rate)};
  }

  BATON_SHARED RowMask row(std::int32_t index) const {
    if (rate == 0) return {};
    return of_site().at(sentences[index % batch], first_position + index / batch);
  }

  /// The same mask, for a slice that starts `position` steps later and `unit` columns further.
  Dropout from(std::int64_t position, std::int64_t unit) const {
    Dropout moved = *this;
    moved.first_position += static_cast<std::int32_t>(position);
    moved.first_unit += static_cast<std::int32_t>(unit);
    return moved;
  }
};

}  // namespace baton
