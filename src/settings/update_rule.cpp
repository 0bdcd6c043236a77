#include "src/settings/update_rule.h"

#include <stdexcept>

namespace baton::settings {
namespace {

constexpr double kAdamWDecay = 0.01;

}  // namespace

parallel::TrainingOptions update_rule(const Settings& settings) {
  if (settings.decay_scheme == "inverse_sqrt" && settings.warmup_steps == 0) {
    throw std::invalid_argument(
        "--decay_scheme=inverse_sqrt needs --warmup_steps, from which on the rate falls");
  }
  const double decay =
      settings.weight_decay.value_or(settings.optimizer == "adamw" ? kAdamWDecay : 0);
  return {
      .optimizer = settings.optimizer == "sgd" ? Optimizer::kSgd : Optimizer::kAdam,
      .max_gradient_norm = static_cast<float>(settings.max_gradient_norm),
      .seed = static_cast<std::uint64_t>(settings.random_seed.value_or(0)),
      .graphs = settings.cuda_graphs,
      .traced_updates = settings.trace ? static_cast<std::size_t>(settings.trace_steps) : 0,
      .adam = {static_cast<float>(settings.adam_beta1), static_cast<float>(settings.adam_beta2),
               static_cast<float>(settings.adam_epsilon)},
      .weight_decay = static_cast<float>(decay),
      .moving_average = settings.moving_average,
      .loss_per_token = settings.loss_per == "token",
      .pad_units = settings.pad_units,
  };
}

}  // namespace baton::settings
