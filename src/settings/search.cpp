// What the decoding flags mean together.

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "src/settings/settings.h"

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
  if (!samples(settings) && (settings.top_k > 0 || settings.top_p < 1)) {
    throw std::invalid_argument(
        "--top_k and --top_p need --infer_mode=sample and a --sampling_temperature");
  }
  if (samples(settings) && !settings.glossary.empty()) {
    throw std::invalid_argument("--glossary needs a search, so it cannot go with sampling");
  }
  if (settings.tgt_max_len_infer > 0 && settings.min_length > settings.tgt_max_len_infer) {
    throw std::invalid_argument("--min_length is above --tgt_max_len_infer");
  }
  if (settings.coverage_penalty_weight != 0 && settings.attention.empty()) {
    throw std::invalid_argument("--coverage_penalty_weight needs a model with --attention");
  }
}

}  // namespace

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
      .top_k = samples(settings) ? settings.top_k : 0,
      .top_p = samples(settings) ? static_cast<float>(settings.top_p) : 1,
      .min_length = settings.min_length,
      .no_repeat_ngram = settings.no_repeat_ngram_size,
      .retry_cut = settings.retry_cut,
      .allow_empty = settings.allow_empty,
  };
}

std::vector<std::string> search_notices(const Settings& settings) {
  std::vector<std::string> lines;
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
