#include "src/train/fine_tuning.h"

#include <algorithm>
#include <stdexcept>

#include "src/store/model_folder.h"

namespace baton::train {
namespace {

using settings::Settings;

/// The rate that trained a model from random weights would undo much of that training.
constexpr double kRateDivisor = 10;
/// An inherited warm-up takes at most one in this many of the run's steps.
constexpr int kWarmupDivisor = 10;

/// These belong to the earlier run or describe its files, and would misread other files.
constexpr std::string_view kNeverInherited[] = {"random_seed", "dev_pairs", "tsv_columns",
                                                "tsv_quotes"};
/// The model depends on how its text was read, so these are kept even with --init_weights_only.
constexpr std::string_view kSpelling[] = {"subword_option", "moses_corpus", "fold_vietnamese_tones",
                                          "fold_vietnamese_eth"};

bool is_inherited(const settings::Option& option, const Settings& asked) {
  const std::string_view name = option.name;
  // A model may be tuned on files with other suffixes.
  if (name == "src" || name == "tgt") return !asked.origins.contains(name);
  // It would override the batch size that is asked for.
  if (name == "batch_tokens" && asked.origins.contains("batch_size")) return false;
  if (option.role <= settings::Role::kFact || std::ranges::count(kSpelling, name) > 0) return true;
  return !asked.init_weights_only && option.role == settings::Role::kSaved &&
         std::ranges::count(kNeverInherited, name) == 0;
}

void soften_schedule(const settings::Request& request, const Settings& merged,
                     const store::Record& saved, store::Record& inherited) {
  const Settings asked = request.resolve();
  // A model that was itself fine-tuned has a rate that suits already, unless that was the default
  // for training from scratch, or the optimiser changes.
  const Settings from_scratch = request.resolve({{"optimizer", merged.optimizer}}, "");
  const bool soft = !saved.text("init_from").empty() &&
                    saved.number("learning_rate") == merged.learning_rate &&
                    merged.learning_rate != from_scratch.learning_rate;
  if (!asked.origins.contains("learning_rate") && !soft) {
    inherited.set("optimizer", merged.optimizer);
    inherited.set("learning_rate", merged.learning_rate.value() / kRateDivisor);
  }
  if (!soft) inherited.set("min_learning_rate", merged.min_learning_rate / kRateDivisor);
  const int longest_warmup = std::max(merged.num_train_steps / kWarmupDivisor, 1);
  inherited.set("warmup_steps", std::int64_t{std::min(merged.warmup_steps, longest_warmup)});
}

}  // namespace

store::Record settings_for_fine_tuning(const settings::Request& request) {
  const Settings asked = request.resolve();
  if (!asked.embed_prefix.empty()) {
    throw std::invalid_argument("--embed_prefix cannot be added to the model of --init_from");
  }
  const store::ModelFolder folder =
      store::choose_model(asked.init_from, store::Prefer::kBest, store::Tensors::kNone).folder;
  const store::Record saved = folder.read_settings();
  store::Record inherited;
  for (const auto& [key, value] : saved.entries()) {
    const auto option = std::ranges::find(settings::all_options(), key, &settings::Option::name);
    if (option != settings::all_options().end() && is_inherited(*option, asked)) {
      inherited.set(key, value);
    }
  }
  const Settings merged = request.resolve(
      inherited, folder.settings_path(),
      "--init_from keeps that model's shape and vocabularies: leave the setting out, or train a "
      "new model without --init_from");
  if (!asked.init_weights_only) soften_schedule(request, merged, saved, inherited);
  return inherited;
}

}  // namespace baton::train
