#include "src/convert/hparams.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <variant>

#include "data/base/input_error.h"
#include "src/base/console.h"
#include "src/settings/options.h"

namespace baton::convert {
namespace {

using settings::Option;

/// Switches that change what the variables mean.
constexpr std::pair<std::string_view, std::string_view> kRefusedSwitches[] = {
    {"use_char_encode", "reads bytes, and Baton reads tokens"},
    {"language_model", "is a language model, and Baton has translation models only"},
    {"source_reverse", "reads its source backwards, and Baton does not"},
};

bool is_acceptable(const Option& option, const store::Value& value, const std::string& file) {
  if (option.role == settings::Role::kShape || std::holds_alternative<std::monostate>(value)) {
    return true;
  }
  try {
    settings::Settings unused;
    option.assign(unused, settings::to_text(value), fmt::format("{} in {}", option.name, file));
    return true;
  } catch (const std::invalid_argument& refusal) {
    report::notice(fmt::format("{}; the default takes its place", refusal.what()));
    return false;
  }
}

}  // namespace

Hparams::Hparams(std::string path) : path_(std::move(path)), record_(store::Record::read(path_)) {
  if (text("unit_type") == "nas") {
    throw data::InputError(fmt::format("{} has unit_type nas, a cell that Baton lacks", path_));
  }
  for (const auto& [key, reason] : kRefusedSwitches) {
    const bool* on = record_.find<bool>(key);
    if (on == nullptr || !*on) continue;
    throw data::InputError(fmt::format("{} has {} set: the model {}", path_, key, reason));
  }
}

std::string Hparams::text(std::string_view key) const {
  const auto* value = record_.find<std::string>(key);
  return value != nullptr ? *value : "";
}

store::Record Hparams::as_saved_settings() const {
  store::Record saved;
  // Early releases have one depth for both sides, and name BPE by its delimiter.
  if (const auto* layers = record_.find<std::int64_t>("num_layers")) {
    saved.set("num_encoder_layers", *layers);
    saved.set("num_decoder_layers", *layers);
  }
  for (const auto& [key, value] : record_.entries()) {
    const Option* option = settings::find_option(key, settings::kTrain);
    if (option == nullptr || !option->is_saved()) continue;
    // The model folder gets copies of what these two name.
    if (key == "vocab_prefix" || key == "embed_prefix") continue;
    const bool unset = std::holds_alternative<std::monostate>(value);
    if (unset && saved.find<std::int64_t>(key) != nullptr) continue;
    if (is_acceptable(*option, value, path_)) saved.set(key, value);
  }
  if (text("bpe_delimiter") == "@@") saved.set("subword_option", std::string("bpe"));
  // There, a beam width has no effect in these modes.
  if (text("infer_mode") == "greedy" || text("infer_mode") == "sample") {
    saved.set("beam_width", std::int64_t{0});
  }
  // A run that resumes needs a seed.
  if (saved.find<std::int64_t>("random_seed") == nullptr) saved.set("random_seed", std::int64_t{1});
  const bool* shared = record_.find<bool>("share_vocab");
  saved.set("pretrained_src", !text("src_embed_file").empty());
  saved.set("pretrained_tgt",
            !text(shared != nullptr && *shared ? "src_embed_file" : "tgt_embed_file").empty());
  return saved;
}

}  // namespace baton::convert
