#include "src/train/inputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "src/decode/text.h"
#include "src/metrics/training_metrics.h"
#include "src/report/console.h"
#include "src/settings/options.h"

namespace baton::train {
namespace {

using settings::Settings;

store::Vocabularies load_vocabularies(const Settings& settings) {
  const auto load = [&](const std::string& language) {
    return data::Vocabulary::load(settings.vocab_prefix + "." + language,
                                  settings::vocabulary_options(settings));
  };
  const data::Vocabulary source = load(settings.src);
  return {source, settings.share_vocab ? source : load(settings.tgt)};
}

void warn_if_unknown(const data::CorpusSide& side, const std::string& prefix,
                     const std::string& language) {
  if (side.unknown_share() <= 0.5) return;
  report::warn(fmt::format(
      "{:.0f}% of {}.{} is unknown to its vocabulary: are the languages or the files swapped?",
      100 * side.unknown_share(), prefix, language));
}

void check_held_out(const data::CorpusSide& side, const std::string& prefix,
                    const std::string& language, std::string_view flag) {
  for (std::size_t i = 0; i < side.sentences.size(); ++i) {
    if (side.sentences[i].size() <= decode::kMaxSentenceTokens) continue;
    decode::refuse_long_line(fmt::format("{}.{}", prefix, language),
                             static_cast<std::int64_t>(i) + 1, side.sentences[i].size(), flag);
  }
  if (side.truncated > 0) {
    report::warn(
        fmt::format("{}.{}: {} lines are cut by {}", prefix, language, side.truncated, flag));
  }
  warn_if_unknown(side, prefix, language);
}

data::EvaluationSet load_held_out(const Inputs& inputs, const std::string& prefix) {
  const Settings& settings = inputs.settings;
  data::EvaluationSet set = data::load_evaluation_set(
      {prefix, settings.src, settings.tgt, settings.src_max_len_infer, settings.tgt_max_len_infer},
      inputs.vocabularies.source, inputs.vocabularies.target,
      data::parse_subwords(settings.subword_option));
  check_held_out(set.source, prefix, settings.src, "--src_max_len_infer");
  check_held_out(set.target, prefix, settings.tgt, "--tgt_max_len_infer");
  return set;
}

}  // namespace

void check_training_settings(const Settings& settings) {
  for (const char* name : {"src", "tgt", "vocab_prefix", "train_prefix", "dev_prefix"}) {
    if (settings::to_text(settings::option_named(name).value(settings)).empty()) {
      throw std::invalid_argument(fmt::format("--{} is required for training", name));
    }
  }
  for (const char* name :
       {"ckpt", "inference_output_file", "inference_ref_file", "inference_list"}) {
    if (!settings::to_text(settings::option_named(name).value(settings)).empty()) {
      throw std::invalid_argument(
          fmt::format("--{} is for decoding, and needs an --inference_input_file", name));
    }
  }
  for (const std::string& metric : settings.metrics) metrics::check_training_metric(metric);
  settings::search_options(settings, DeviceKind::kCpu);
}

Inputs::Inputs(Settings resolved)
    : settings(std::move(resolved)),
      vocabularies(load_vocabularies(settings)),
      model(settings::model_config(settings, vocabularies.source, vocabularies.target)),
      corpus(data::load_corpus({settings.train_prefix, settings.src, settings.tgt,
                                settings.src_max_len, settings.tgt_max_len},
                               vocabularies.source, vocabularies.target)),
      corpus_fingerprint(corpus.fingerprint()) {}

BatchLimits Inputs::limits() const {
  return {static_cast<int>(std::min<std::size_t>(settings.batch_size, corpus.size())),
          corpus.source.sentences.longest(), corpus.target.sentences.longest()};
}

settings::Facts Inputs::facts() const {
  settings::Facts list = settings::result_facts(settings);
  list.emplace_back("the vocabularies", fmt::format("{:016x}", vocabularies.fingerprint()));
  list.emplace_back("the training data", fmt::format("{:016x}", corpus_fingerprint));
  return list;
}

void Inputs::report() const {
  std::int64_t weights = 0;
  for (const ParameterSpec& parameter : model.parameters()) weights += parameter.size();
  report::say(fmt::format("Data: {} pairs, {} to {}; {} sources and {} targets cut, {} pairs empty",
                          corpus.size(), settings.src, settings.tgt, corpus.source.truncated,
                          corpus.target.truncated, corpus.dropped_empty));
  report::say(fmt::format(
      "Model: {} + {} layers of {} units, {} encoder, {} attention, {} + {} words, {} weights",
      model.config().encoder_layers, model.config().decoder_layers, settings.num_units,
      settings.encoder_type, settings.attention.empty() ? "no" : settings.attention,
      vocabularies.source.size(), vocabularies.target.size(), weights));
  warn_if_unknown(corpus.source, settings.train_prefix, settings.src);
  warn_if_unknown(corpus.target, settings.train_prefix, settings.tgt);
}

HeldOut::HeldOut(const Inputs& inputs) : dev(load_held_out(inputs, inputs.settings.dev_prefix)) {
  const std::string& test_prefix = inputs.settings.test_prefix;
  if (!test_prefix.empty()) test = load_held_out(inputs, test_prefix);
}

}  // namespace baton::train
