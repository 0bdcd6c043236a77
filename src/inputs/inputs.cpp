#include "src/inputs/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>
#include <unordered_set>

#include "data/corpus/pair_reader.h"
#include "src/base/console.h"
#include "src/decode/text.h"
#include "src/inputs/notes.h"
#include "src/inputs/vocabularies.h"
#include "src/metrics/training_metrics.h"
#include "src/settings/corpora.h"
#include "src/settings/machine.h"
#include "src/settings/options.h"

namespace baton::train {
namespace {

using settings::Settings;

data::CorpusOptions files_at(const Settings& settings, const std::string& prefix, int src_max_len,
                             int tgt_max_len) {
  data::CorpusOptions files = {prefix, settings.src, settings.tgt, src_max_len, tgt_max_len};
  data::choose_columns(settings.tsv_columns, files);
  if (settings.tsv_quotes == "keep") files.quotes = data::Quotes::kKeep;
  if (settings.tsv_quotes == "remove") files.quotes = data::Quotes::kRemove;
  return files;
}

data::CorpusOptions training_files(const Settings& settings, const settings::Corpus& corpus) {
  data::CorpusOptions files =
      files_at(settings, corpus.prefix, settings.src_max_len, settings.tgt_max_len);
  files.tag = corpus.tag;
  files.reversed = corpus.reversed;
  files.filters = {settings.filter_max_len, settings.filter_length_ratio,
                   settings.filter_duplicates};
  files.threads = settings::text_threads(settings);
  return files;
}

/// The pairs of --dev_pairs come from the first corpus, and no other may bring them back.
void hold_out(std::span<data::CorpusOptions> corpora, int pairs) {
  data::CorpusOptions dev = corpora.front();
  dev.split = data::find_split(dev, pairs);
  corpora.front().split = dev.split;
  if (corpora.size() == 1) return;
  dev.split.held_out = true;
  const std::vector<std::uint64_t> sentences = data::hash_sentences(dev);
  for (data::CorpusOptions& other : corpora.subspan(1)) {
    if (other.prefix == dev.prefix) {
      other.split = corpora.front().split;
    } else {
      other.held_out = sentences;
    }
  }
}

std::vector<data::CorpusOptions> training_files(const Settings& settings) {
  std::vector<data::CorpusOptions> corpora;
  for (const settings::Corpus& corpus : settings::corpora(settings)) {
    corpora.push_back(training_files(settings, corpus));
    // A misspelt last corpus should not wait for all the others to load.
    data::find_file_pairs(corpora.back());
    if (std::ranges::count(corpora, corpus.prefix, &data::CorpusOptions::prefix) > 1) {
      data::require_rereadable(corpora.back(), "naming it in two --train_prefix flags");
    }
  }
  if (settings.dev_pairs > 0) hold_out(corpora, settings.dev_pairs);
  return corpora;
}

bool picks_own_dev_set(const Settings& settings) {
  return settings.preset == "own-corpus" && settings.dev_prefix.empty() && settings.dev_pairs == 0;
}

/// Holds out 1,000 pairs, or a tenth of a smaller corpus. The number is saved with the model, so a
/// resumed run keeps it.
Settings with_dev_pairs(Settings settings) {
  if (!picks_own_dev_set(settings)) return settings;
  const data::CorpusOptions files = training_files(settings, settings::corpora(settings).front());
  data::require_rereadable(files, "holding out a dev set");
  data::PairReader reader(files);
  std::unordered_set<std::size_t> sources;
  for (std::string source, target; sources.size() < 10'000 && reader.next(source, target);) {
    sources.insert(std::hash<std::string>()(source));
  }
  settings.dev_pairs = std::max(static_cast<int>(sources.size()) / 10, 1);
  return settings;
}

/// A model keeps its tags even when it goes on to train on other corpora.
Settings with_known_tags(Settings settings) {
  settings.known_tags = settings::model_tags(settings);
  return settings;
}

void check_held_out(const data::CorpusSide& side, std::span<const std::int64_t> lines,
                    std::string_view flag) {
  for (std::size_t i = 0; i < side.sentences.size(); ++i) {
    if (side.sentences[i].size() <= decode::kMaxSentenceTokens) continue;
    decode::refuse_long_line(side.name, lines[i], side.sentences[i].size(), flag);
  }
  if (side.truncated > 0) {
    report::warn(fmt::format("{}: {} lines are cut by {}", side.name, side.truncated, flag));
  }
  if (const std::string warning = unknown_warning(side); !warning.empty()) report::warn(warning);
}

/// An empty prefix stands for the pairs that are held out of the corpus.
data::EvaluationSet load_held_out(const Inputs& inputs, const std::string& prefix) {
  const Settings& settings = inputs.settings;
  data::CorpusOptions files = files_at(settings, prefix.empty() ? inputs.files[0].prefix : prefix,
                                       settings.src_max_len_infer, settings.tgt_max_len_infer);
  if (prefix.empty()) files.split = {inputs.files[0].split.bound, true};
  files.tag = settings::chosen_tag(settings);
  files.reversed = settings::is_reversed(settings, files.tag);
  data::EvaluationSet set =
      data::load_evaluation_set(files, inputs.vocabularies.source, inputs.vocabularies.target,
                                data::parse_subwords(settings.subword_option));
  report_notes(set.notes);
  check_held_out(set.source, set.lines, "--src_max_len_infer");
  check_held_out(set.target, set.lines, "--tgt_max_len_infer");
  return set;
}

void report_filters(const Settings& settings, const data::ParallelCorpus& corpus) {
  std::vector<std::string> parts;
  if (settings.filter_max_len > 0) {
    parts.push_back(
        fmt::format("{} longer than {} tokens", corpus.dropped_long, settings.filter_max_len));
  }
  if (settings.filter_length_ratio > 0) {
    parts.push_back(fmt::format("{} with a length ratio above {:g}", corpus.dropped_uneven,
                                settings.filter_length_ratio));
  }
  if (settings.filter_duplicates) {
    parts.push_back(fmt::format("{} duplicates", corpus.dropped_duplicates));
  }
  if (!parts.empty()) report::say(fmt::format("Filters removed pairs: {}", fmt::join(parts, ", ")));
}

}  // namespace

void check_training_settings(const Settings& settings) {
  for (const char* name : {"src", "tgt", "train_prefix"}) {
    if (settings::flag_text(settings, name).empty()) {
      throw std::invalid_argument(fmt::format("--{} is required for training", name));
    }
  }
  if (settings.dev_prefix.empty() == (settings.dev_pairs == 0) && !picks_own_dev_set(settings)) {
    throw std::invalid_argument(settings.dev_pairs == 0
                                    ? "--dev_prefix is required for training, unless --dev_pairs=N "
                                      "holds a dev set out of the corpus"
                                    : "give only one of --dev_prefix and --dev_pairs");
  }
  for (const char* name : {"ckpt", "ensemble", "alignments", "replace_unk", "inference_output_file",
                           "inference_ref_file", "inference_list"}) {
    const settings::Option& option = settings::option_named(name);
    if (settings::to_text(option.value(settings)) != option.default_text) {
      throw std::invalid_argument(
          fmt::format("--{} is for decoding, and needs an --inference_input_file", name));
    }
  }
  if (settings.filter_length_ratio > 0 && settings.filter_length_ratio < 1) {
    throw std::invalid_argument("--filter_length_ratio must be at least 1, or 0 for no filter");
  }
  check_vocabulary_settings(settings);
  for (const std::string& metric : settings.metrics) metrics::check_training_metric(metric);
  settings::search_options(settings, DeviceKind::kCpu);
}

Inputs::Inputs(Settings resolved, std::string_view shared_vocabularies)
    : settings(with_dev_pairs(with_known_tags(std::move(resolved)))),
      files(training_files(settings)),
      vocabularies(shared_vocabularies.empty()
                       ? find_vocabularies(settings, files)
                       : unpack_vocabularies(settings, shared_vocabularies)),
      model(settings::model_config(settings, vocabularies.source, vocabularies.target)),
      corpus(settings, files, vocabularies),
      corpus_fingerprint(corpus.mixture_fingerprint()),
      batching(settings, vocabularies, corpus) {}

std::string Inputs::shared_vocabularies() const {
  return pack_vocabularies(settings, vocabularies);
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
  report_notes(corpus.notes);
  report_notes(vocabularies.source.notes());
  if (!settings.share_vocab) report_notes(vocabularies.target.notes());
  corpus.report(settings);
  report_filters(settings, corpus);
  if (settings.dev_pairs > 0) {
    report::say(
        fmt::format("Held out as the dev set: {} pairs, and their repeats", settings.dev_pairs));
  }
  report::say(fmt::format(
      "Model: {} + {} layers of {} units, {} encoder, {} attention, {} + {} words, {} weights",
      model.config().encoder_layers, model.config().decoder_layers, settings.num_units,
      settings.encoder_type, settings.attention.empty() ? "no" : settings.attention,
      vocabularies.source.size(), vocabularies.target.size(), weights));
}

HeldOut::HeldOut(const Inputs& inputs) : dev(load_held_out(inputs, inputs.settings.dev_prefix)) {
  const std::string& test_prefix = inputs.settings.test_prefix;
  if (!test_prefix.empty()) test = load_held_out(inputs, test_prefix);
}

}  // namespace baton::train
