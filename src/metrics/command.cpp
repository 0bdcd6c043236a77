#include "src/metrics/command.h"

#include <stdexcept>

#include "src/base/console.h"

namespace baton::metrics {

ScoreRequest score_request(const settings::Settings& settings) {
  return {
      .references = {settings.ref.begin(), settings.ref.end()},
      .metrics = settings.metrics,
      .tokenize = settings.tokenize,
      .lowercase = settings.lowercase,
      .smooth_method = settings.smooth_method,
      .smooth_value = settings.smooth_value,
      .chrf_word_order = settings.chrf_word_order,
      .chrf_lowercase = settings.chrf_lowercase,
      .normalize = settings.normalize,
      .json = settings.json,
      .detokenize = settings.detokenize,
      .confidence = settings.confidence,
      .baseline = settings.baseline,
      .resamples = settings.resamples,
      .seed = static_cast<std::uint64_t>(settings.random_seed.value_or(kSacrebleuSeed)),
      .ter = {settings.ter_case_sensitive,
              {settings.ter_normalized, settings.ter_no_punct, settings.ter_asian_support}},
      .sentence_level = settings.sentence_level,
  };
}

void score_standard_input(const settings::Request& request) {
  const settings::Settings settings = request.resolve();
  if (settings.ref.empty()) throw std::invalid_argument("--ref is required: a file of references");
  data::LineReader hypotheses = data::LineReader::standard_input();
  report::print(score(score_request(settings), hypotheses));
}

}  // namespace baton::metrics
