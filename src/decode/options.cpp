#include "src/decode/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "src/base/console.h"
#include "src/document/glossary.h"
#include "src/settings/options.h"

namespace baton::decode {

TranslateOptions options_of(const settings::Settings& settings, const SearchOptions& search,
                            const Layout& layout) {
  TranslateOptions options;
  options.beam_width = search.beam_width;
  options.results = search.results;
  options.length_penalty = settings.length_penalty_weight;
  options.coverage_penalty = settings.coverage_penalty_weight;
  options.temperature = search.temperature > 0 ? settings.sampling_temperature : 0;
  options.seed = search.seed;
  options.top_k = settings.top_k;
  options.top_p = settings.top_p;
  options.min_length = search.min_length;
  options.max_length = search.max_length;
  options.no_repeat_ngram_size = search.no_repeat_ngram;
  options.retry_cut = search.retry_cut;
  options.allow_empty = search.allow_empty;
  if (!settings.glossary.empty()) {
    data::Notes notes;
    options.glossary = document::read_glossary(settings.glossary, settings.src, settings.tgt,
                                               settings.glossary_columns, notes);
    for (const auto& note : notes.all()) (note.warning ? report::warn : report::say)(note.text());
    report::say(fmt::format("Terms in the glossary: {}", options.glossary.size()));
  }
  options.split_sentences = settings.split_sentences && layout.format != OutputFormat::kNbest;
  options.protect_spans = settings.protect_spans;
  options.replace_unknown = settings.replace_unk;
  options.source_tokens = layout.format == OutputFormat::kJson;
  options.alignments = layout.alignments != Alignments::kNone;
  return options;
}

SearchOptions search_of(const TranslateOptions& options, SearchOptions base) {
  base.beam_width = options.temperature > 0 ? 1 : std::max(options.beam_width, options.results);
  base.temperature = static_cast<float>(options.temperature);
  base.results = options.results;
  base.length_penalty = static_cast<float>(options.length_penalty);
  base.coverage_penalty = static_cast<float>(options.coverage_penalty);
  base.max_length = options.max_length;
  base.seed = options.seed;
  base.top_k = options.top_k;
  base.top_p = static_cast<float>(options.top_p);
  base.min_length = options.min_length;
  base.no_repeat_ngram = options.no_repeat_ngram_size;
  base.retry_cut = options.retry_cut;
  base.allow_empty = options.allow_empty;
  return base;
}

TranslateOptions for_scoring(const TranslateOptions& options) {
  TranslateOptions plain;
  plain.split_sentences = false;
  plain.protect_spans = false;
  plain.length_penalty = options.length_penalty;
  plain.source_tokens = options.source_tokens;
  plain.alignments = options.alignments;
  return plain;
}

void check_options(const TranslateOptions& options, const ModelInfo& model, std::size_t lines) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw std::invalid_argument(message);
  };
  const auto in_range = [](const char* name, double value, settings::Range range) {
    if (value >= range.lowest && value <= range.highest) return;
    throw std::invalid_argument(fmt::format("{} must lie between {} and {}, and is {}", name,
                                            range.lowest, range.highest, value));
  };
  const auto as_flag = [&](const char* name, double value, const char* flag) {
    in_range(name, value, settings::option_named(flag).range);
  };
  in_range("beam_width", options.beam_width, {1, kMaxBeamWidth});
  as_flag("results", options.results, "num_translations_per_input");
  as_flag("length_penalty", options.length_penalty, "length_penalty_weight");
  as_flag("coverage_penalty", options.coverage_penalty, "coverage_penalty_weight");
  as_flag("temperature", options.temperature, "sampling_temperature");
  as_flag("top_k", options.top_k, "top_k");
  as_flag("top_p", options.top_p, "top_p");
  as_flag("min_length", options.min_length, "min_length");
  as_flag("max_length", options.max_length, "tgt_max_len_infer");
  as_flag("no_repeat_ngram_size", options.no_repeat_ngram_size, "no_repeat_ngram_size");

  const bool samples = options.temperature > 0;
  require(samples || (options.top_k == 0 && options.top_p == 1),
          "top_k and top_p need a temperature above 0");
  require(!samples || options.glossary.empty(),
          "a glossary needs a search, so it cannot go with a temperature");
  require(options.max_length == 0 || options.min_length <= options.max_length,
          "min_length is above max_length");
  require(options.prefixes.empty() || options.prefixes.size() == lines,
          "there must be a prefix for each line, or none");
  require(model.has_attention ||
              (!options.alignments && !options.replace_unknown && options.coverage_penalty == 0),
          "alignments, replace_unknown and coverage_penalty need a model with attention");
}

bool share_a_batch(const TranslateOptions& a, const TranslateOptions& b) {
  return search_of(a, {}) == search_of(b, {}) && a.replace_unknown == b.replace_unknown &&
         a.source_tokens == b.source_tokens && a.alignments == b.alignments;
}

}  // namespace baton::decode
