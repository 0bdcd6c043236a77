#include "src/settings/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "data/text/text.h"
#include "src/base/console.h"

namespace baton::settings {
namespace {

constexpr double kSgdRate = 1.0;
constexpr double kAdamRate = 0.001;

/// In the order of --preset's choices: the tutorial of tensorflow/nmt, its iwslt15.json and
/// wmt16_gnmt_4_layer.json, and recipes/own-corpus/hparams.json. The vocabulary sizes and lengths
/// are those that `baton bench` times.
constexpr std::string_view kPresets[] = {
    "num_units=128 num_layers=2 encoder_type=uni residual=false attention= "
    "num_train_steps=12000 decay_scheme= "
    "src_vocab_size=7709 tgt_vocab_size=17191 src_len=24 tgt_len=22",

    "num_units=512 num_layers=2 encoder_type=bi residual=false attention=scaled_luong "
    "attention_architecture=standard num_train_steps=12000 decay_scheme=luong234 beam_width=10 "
    "src_vocab_size=7709 tgt_vocab_size=17191 src_len=24 tgt_len=22",

    "num_units=1024 num_layers=4 encoder_type=gnmt residual=true attention=normed_bahdanau "
    "attention_architecture=gnmt_v2 num_train_steps=340000 decay_scheme=luong10 beam_width=10 "
    "length_penalty_weight=1.0 subword_option=bpe "
    "src_vocab_size=32000 tgt_vocab_size=32000 src_len=30 tgt_len=30",

    "sentencepiece_alpha=0.5 src_max_len=128 tgt_max_len=128 filter_max_len=128 "
    "filter_length_ratio=3 filter_duplicates=true "
    "num_units=512 num_layers=2 encoder_type=bi attention=scaled_luong share_vocab=true "
    "tie_embeddings=true dropout=0.3 output_dropout=0.2 "
    "batch_tokens=4096 loss_per=token label_smoothing=0.1 optimizer=adamw max_gradient_norm=1 "
    "learning_rate=0.001 warmup_steps=500 warmup_scheme=linear decay_scheme=plateau "
    "early_stopping=6 num_train_steps=500000 moving_average=0.999 "
    "steps_per_checkpoint=1000 steps_per_external_eval=1000 num_keep_ckpts=2 "
    "beam_width=5 length_penalty_weight=1 "
    "src_vocab_size=8000 tgt_vocab_size=8000 src_len=30 tgt_len=30",
};

/// Keys that tensorflow/nmt and Baton write beside the settings in a model folder.
bool is_bookkeeping(std::string_view key) {
  constexpr std::string_view kStarts[] = {"format_version", "pretrained_", "epoch_step", "best_",
                                          "avg_best_"};
  constexpr std::string_view kEnds[] = {"_vocab_file", "_embed_file", "_residual_layers",
                                        "_emb_partitions", "inference_indices"};
  return std::ranges::any_of(kStarts, [&](auto start) { return key.starts_with(start); }) ||
         std::ranges::any_of(kEnds, [&](auto end) { return key.ends_with(end); });
}

Layer preset_layer(const std::string& preset) {
  Layer layer;
  for (const std::string_view item : data::split_tokens(kPresets[choice_index("preset", preset)])) {
    const std::size_t equals = item.find('=');
    layer.push_back({&option_named(item.substr(0, equals)), std::string(item.substr(equals + 1)),
                     "--preset=" + preset});
  }
  return layer;
}

void add_from_json(Layer& layer, const Option& option, const store::Value& value,
                   const std::string& file) {
  const std::string origin = fmt::format("{} in {}", option.name, file);
  if (std::holds_alternative<store::NestedJson>(value)) {
    throw std::invalid_argument(origin + " must be a plain value");
  }
  const auto* items = std::get_if<std::vector<std::string>>(&value);
  if (option.repeats && items != nullptr) {
    if (items->empty()) layer.push_back({&option, "", origin});
    for (const std::string& item : *items) layer.push_back({&option, item, origin});
  } else if (!std::holds_alternative<std::monostate>(value)) {
    layer.push_back({&option, to_text(value), origin});
  } else if (std::holds_alternative<int Settings::*>(option.field) && option.range.lowest == 0) {
    // For tensorflow/nmt, a limit of null is no limit. Any other null sets nothing.
    layer.push_back({&option, "0", origin});
  }
}

Layer hparams_layer(const std::string& file) {
  Layer layer;
  const store::Record record = store::Record::read(file);
  for (const auto& [key, value] : record.entries()) {
    if (const Option* option = find_option(key, kModelCommands)) {
      add_from_json(layer, *option, value, file);
    } else if (!is_bookkeeping(key)) {
      throw std::invalid_argument(
          fmt::format("{}: unknown setting '{:.80}'{}", file, key, hint_for(key, kModelCommands)));
    }
  }
  return layer;
}

/// Keys that this version does not know are left out: one that matters comes with a new format
/// version.
Layer saved_layer(const store::Record& saved, const std::string& name, bool shape_only) {
  Layer layer;
  for (const auto& [key, value] : saved.entries()) {
    const auto option = std::ranges::find(all_options(), key, &Option::name);
    if (option == all_options().end() || !option->is_saved()) continue;
    if (shape_only && option->role > Role::kFact && key != "random_seed") continue;
    add_from_json(layer, *option, value, name);
  }
  return layer;
}

const Assignment* last_of(const Layer& layer, std::string_view name) {
  const auto found = std::find_if(layer.rbegin(), layer.rend(), [&](const Assignment& assignment) {
    return assignment.option->name == name;
  });
  return found != layer.rend() ? &*found : nullptr;
}

/// Builds settings from the weakest layer up.
class Merger {
 public:
  explicit Merger(Command command) {
    // Where commands declare the same name, this command's default counts, or else the first.
    const std::span<const Option> options = all_options();
    for (auto option = options.rbegin(); option != options.rend(); ++option) {
      const Option* own = find_option(option->name, command);
      (own != nullptr ? *own : *option).reset(settings_);
    }
  }

  void apply(const Layer& layer) {
    forget_what_is_replaced(layer);
    for (const Assignment& assignment : layer) {
      assignment.option->assign(settings_, assignment.text, assignment.origin);
      settings_.origins[std::string(assignment.option->name)] = assignment.origin;
    }
    if (last_of(layer, "learning_rate") != nullptr) {
      rate_is_for_sgd_.reset();
      if (last_of(layer, "optimizer") != nullptr) rate_is_for_sgd_ = uses_sgd();
    }
  }

  Settings finish() {
    for (const char* name : {"num_encoder_layers", "num_decoder_layers"}) {
      const auto depth = settings_.origins.find("num_layers");
      if (depth != settings_.origins.end()) settings_.origins.emplace(name, depth->second);
    }
    settings_.num_encoder_layers = settings_.num_encoder_layers.value_or(settings_.num_layers);
    settings_.num_decoder_layers = settings_.num_decoder_layers.value_or(settings_.num_layers);
    // A rate that was meant for SGD would ruin Adam, and the reverse.
    if (!settings_.learning_rate || rate_is_for_sgd_.value_or(uses_sgd()) != uses_sgd()) {
      settings_.learning_rate = uses_sgd() ? kSgdRate : kAdamRate;
    }
    return std::move(settings_);
  }

 private:
  bool uses_sgd() const { return settings_.optimizer == "sgd"; }

  /// Some options say the same thing in two ways. The stronger layer wins whichever it uses.
  void forget_what_is_replaced(const Layer& layer) {
    for (const Assignment& assignment : layer) {
      // A saved list would otherwise grow each time that the same command resumes its run.
      const Option& option = *assignment.option;
      if (option.repeats && option.is_saved()) option.assign(settings_, "", assignment.origin);
    }
    if (last_of(layer, "num_layers") != nullptr) {
      option_named("num_encoder_layers").reset(settings_);
      option_named("num_decoder_layers").reset(settings_);
    }
    if (last_of(layer, "beam_width") != nullptr) option_named("infer_mode").reset(settings_);
    const Assignment* mode = last_of(layer, "infer_mode");
    if (mode != nullptr && (mode->text == "greedy" || mode->text == "sample")) {
      option_named("beam_width").reset(settings_);
    }
    const Assignment* prefix = last_of(layer, "dev_prefix");
    if (prefix != nullptr && !prefix->text.empty()) option_named("dev_pairs").reset(settings_);
    const Assignment* pairs = last_of(layer, "dev_pairs");
    if (pairs != nullptr && pairs->text != "0") option_named("dev_prefix").reset(settings_);
  }

  Settings settings_;
  std::optional<bool> rate_is_for_sgd_;  // Unknown unless the rate came with an optimiser.
};

Settings merge(Command command, const Layer& weakest, std::span<const Layer> others) {
  Merger merger(command);
  merger.apply(weakest);
  for (const Layer& layer : others) merger.apply(layer);
  return merger.finish();
}

void refuse_unsupported(const Settings& settings) {
  for (const Option& option : all_options()) {
    if (option.role != Role::kUnsupported) continue;
    const std::string text = to_text(option.value(settings));
    if (text == option.default_text) continue;
    throw std::invalid_argument(fmt::format("{} can only be {}, not '{:.80}'. {}",
                                            settings.origins.find(option.name)->second,
                                            option.default_text, text, option.help));
  }
}

/// Makes `--metrics=bleu --metrics=chrf` mean `--metrics=bleu,chrf`.
void join_repeated_lists(Layer& flags) {
  // Other values with commas, such as --tsv_columns, are tuples, of which the last counts.
  for (const std::string_view name : {"metrics", "inference_list"}) {
    std::string all;
    for (Assignment& flag : flags) {
      if (flag.option->name != name) continue;
      const bool adds = !all.empty() && !flag.text.empty();
      const bool known = ("," + all + ",").find("," + flag.text + ",") != std::string::npos;
      if (adds) flag.text = known && name == "metrics" ? all : all + "," + flag.text;
      all = flag.text;
    }
  }
}

/// Nobody expects two numbers or two choices to count, but two files might.
void mention_replaced_names(const Layer& flags) {
  const Assignment* quiet = last_of(flags, "quiet");
  if (quiet != nullptr && quiet->text == "true") return;
  for (const Assignment& flag : flags) {
    const Option& option = *flag.option;
    const bool is_name = std::holds_alternative<std::string Settings::*>(option.field) &&
                         option.choices.empty() && option.name != "hparams_path";
    const std::string& last = last_of(flags, option.name)->text;
    if (!is_name || flag.text == last || flag.text.empty() || last.empty()) continue;
    report::notice(fmt::format("{} takes one value, so '{:.200}' is used and '{:.200}' is not",
                               flag.origin, last, flag.text));
  }
}

}  // namespace

Request::Request(Command command, Layer flags) : command_(command) {
  join_repeated_lists(flags);
  mention_replaced_names(flags);
  for (const Assignment& flag : flags) {
    if (flag.option->name != "hparams_path") continue;
    const std::string file = merge(command_, {flag}, {}).hparams_path;
    if (file.empty()) {
      layers_.clear();
    } else {
      layers_.push_back(hparams_layer(file));
    }
  }
  layers_.push_back(std::move(flags));
  const Settings settings = merge(command_, {}, layers_);
  if (!settings.preset.empty()) layers_.insert(layers_.begin(), preset_layer(settings.preset));
  refuse_unsupported(settings);
}

Settings Request::resolve() const {
  return merge(command_, {}, layers_);
}

Settings Request::resolve(const store::Record& saved, const std::string& name,
                          std::string_view advice) const {
  const Layer inherited = saved_layer(saved, name, resolve().override_loaded_hparams);
  const Settings before = merge(command_, inherited, {});
  Settings settings = merge(command_, inherited, layers_);
  for (const Assignment& assignment : inherited) {
    const Option& option = *assignment.option;
    if (option.role != Role::kShape || option.value(settings) == option.value(before)) continue;
    throw std::invalid_argument(fmt::format("{} asks for {} '{}', but the model has '{}' in {}. {}",
                                            settings.origins.find(option.name)->second, option.name,
                                            to_text(option.value(settings)),
                                            to_text(option.value(before)), name, advice));
  }
  return settings;
}

store::Record saved_settings(const Settings& settings) {
  store::Record record;
  for (const Option& option : all_options()) {
    if (!option.is_saved()) continue;
    const store::Value value = option.value(settings);
    // A flag that is not repeated is plain text in the file, as it is in format version 1.
    const bool single = option.repeats && std::get<std::vector<std::string>>(value).size() <= 1;
    record.set(std::string(option.name), single ? store::Value(to_text(value)) : value);
  }
  return record;
}

}  // namespace baton::settings
