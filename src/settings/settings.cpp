#include "src/settings/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "data/text/vietnamese.h"
#include "data/vocabulary/embeddings.h"
#include "src/settings/model_flags.h"
#include "src/settings/options.h"

namespace baton::settings {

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
  const bool vietnamese = data::is_vietnamese(settings.src) || data::is_vietnamese(settings.tgt);
  return {.sos = settings.sos,
          .eos = settings.eos,
          .check_special_token = settings.check_special_token,
          .escaped = settings.moses_corpus,
          .fold_tones = settings.fold_vietnamese_tones,
          .fold_eth = vietnamese && settings.fold_vietnamese_eth};
}

ModelConfig model_config(const Settings& settings, int source_vocabulary, int target_vocabulary) {
  return checked_model({
      .source_vocabulary = source_vocabulary,
      .target_vocabulary = target_vocabulary,
      .share_vocabulary = settings.share_vocab,
      .pretrained_source = settings.pretrained_src,
      .pretrained_target = settings.pretrained_tgt,
      .frozen_source = data::rows_from_hex(settings.pretrained_src_rows),
      .frozen_target = data::rows_from_hex(settings.pretrained_tgt_rows),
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
      .unit_type = choice<UnitType>("unit_type", settings.unit_type),
      .attention_heads = settings.attention_heads,
      .join_directions = settings.join_directions,
      .recurrent_dropout = static_cast<float>(settings.recurrent_dropout),
      .consistency_weight = static_cast<float>(settings.consistency_weight),
      .initializer = choice<Initializer>("init_op", settings.init_op),
      .init_weight = static_cast<float>(settings.init_weight),
  });
}

ModelConfig model_config(const Settings& settings, const data::Vocabulary& source,
                         const data::Vocabulary& target) {
  ModelConfig config = model_config(settings, source.size(), target.size());
  config.start_word = target.sos_id();
  config.end_word = target.eos_id();
  return config;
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
  for (std::string& line : search_notices(settings)) lines.push_back(std::move(line));
  return lines;
}

}  // namespace baton::settings
