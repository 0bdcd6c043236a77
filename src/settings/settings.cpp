#include "src/settings/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "src/settings/options.h"

namespace baton::settings {
namespace {

bool samples(const Settings& settings) {
  return settings.infer_mode == "sample";
}

int result_count(const Settings& settings) {
  if (samples(settings)) return settings.num_translations_per_input;
  return std::min(settings.num_translations_per_input, std::max(settings.beam_width, 1));
}

void check_search(const Settings& settings) {
  if (settings.infer_mode == "beam_search" && settings.beam_width == 0) {
    throw std::invalid_argument("--infer_mode=beam_search needs a --beam_width");
  }
  if (samples(settings) && settings.sampling_temperature == 0) {
    throw std::invalid_argument("--infer_mode=sample needs a --sampling_temperature above 0");
  }
  if (samples(settings) && settings.beam_width > 1) {
    throw std::invalid_argument("--infer_mode=sample cannot be used with a --beam_width above 1");
  }
  if (settings.coverage_penalty_weight != 0 && settings.attention.empty()) {
    throw std::invalid_argument("--coverage_penalty_weight needs a model with --attention");
  }
}

}  // namespace

std::int64_t Settings::checkpoint_period() const {
  return steps_per_checkpoint > 0 ? steps_per_checkpoint : std::int64_t{10} * steps_per_stats;
}

std::int64_t Settings::evaluation_period() const {
  return steps_per_external_eval > 0 ? steps_per_external_eval : std::int64_t{50} * steps_per_stats;
}

int choice_index(std::string_view option, std::string_view value) {
  const std::vector<std::string_view>& choices = option_named(option).choices;
  const auto found = std::ranges::find(choices, value);
  if (found == choices.end()) throw std::logic_error(fmt::format("--{} is not set", option));
  return static_cast<int>(found - choices.begin());
}

data::VocabularyOptions vocabulary_options(const Settings& settings) {
  return {settings.sos, settings.eos, settings.check_special_token, settings.moses_corpus,
          settings.fold_vietnamese_tones};
}

ModelConfig model_config(const Settings& settings, int source_vocabulary, int target_vocabulary) {
  return {
      .source_vocabulary = source_vocabulary,
      .target_vocabulary = target_vocabulary,
      .share_vocabulary = settings.share_vocab,
      .pretrained_source = settings.pretrained_src,
      .pretrained_target = settings.pretrained_tgt,
      .units = settings.num_units,
      .encoder_layers = settings.num_encoder_layers.value(),
      .decoder_layers = settings.num_decoder_layers.value(),
      .encoder = choice<EncoderType>("encoder_type", settings.encoder_type),
      .attention = choice<AttentionType>("attention", settings.attention),
      .architecture =
          choice<Architecture>("attention_architecture", settings.attention_architecture),
      .residual = settings.residual,
      .output_attention = settings.output_attention,
      .pass_hidden_state = settings.pass_hidden_state,
      .forget_bias = static_cast<float>(settings.forget_bias),
      .dropout = static_cast<float>(settings.dropout),
      .output_dropout = static_cast<float>(settings.output_dropout),
      .word_dropout = static_cast<float>(settings.word_dropout),
      .label_smoothing = static_cast<float>(settings.label_smoothing),
      .tie_embeddings = settings.tie_embeddings,
      .initializer = choice<Initializer>("init_op", settings.init_op),
      .init_weight = static_cast<float>(settings.init_weight),
  };
}

ModelConfig model_config(const Settings& settings, const data::Vocabulary& source,
                         const data::Vocabulary& target) {
  ModelConfig config = model_config(settings, source.size(), target.size());
  config.start_word = target.sos_id();
  config.end_word = target.eos_id();
  return config;
}

decode::SearchOptions search_options(const Settings& settings, DeviceKind device) {
  check_search(settings);
  return {
      .beam_width = std::max(settings.beam_width, 1),
      .temperature = samples(settings) ? static_cast<float>(settings.sampling_temperature) : 0,
      .results = result_count(settings),
      .length_penalty = static_cast<float>(settings.length_penalty_weight),
      .coverage_penalty = static_cast<float>(settings.coverage_penalty_weight),
      .max_length = settings.tgt_max_len_infer,
      .batch_size = settings.infer_batch_size.value_or(device == DeviceKind::kCpu ? 32 : 256),
      .seed = static_cast<std::uint64_t>(settings.random_seed.value_or(0)),
  };
}

Facts result_facts(const Settings& settings) {
  Facts facts;
  for (const Option& option : all_options()) {
    if (!option.is_saved() || option.role == Role::kPath) continue;
    facts.emplace_back(fmt::format("--{}", option.name), to_text(option.value(settings)));
  }
  return facts;
}

std::vector<std::string> notices(const Settings& settings) {
  std::vector<std::string> lines;
  for (const Option& option : all_options()) {
    if (option.role == Role::kIgnored && settings.origins.contains(option.name)) {
      lines.push_back(fmt::format("--{} has no effect in Baton", option.name));
    }
  }
  if (settings.infer_mode == "greedy" && settings.beam_width > 1) {
    lines.push_back(fmt::format(
        "--beam_width={} means beam search, in spite of --infer_mode=greedy", settings.beam_width));
  }
  if (!samples(settings) && settings.sampling_temperature > 0) {
    lines.emplace_back("--sampling_temperature has no effect without --infer_mode=sample");
  }
  if (result_count(settings) < settings.num_translations_per_input) {
    lines.push_back(fmt::format("--num_translations_per_input is lowered to the beam width, {}",
                                result_count(settings)));
  }
  return lines;
}

}  // namespace baton::settings
