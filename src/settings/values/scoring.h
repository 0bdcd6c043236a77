#pragma once

#include <optional>
#include <string>
#include <vector>

namespace baton::settings {

/// The values of the options in tables/scoring.cpp.
struct ScoringSettings {
  std::vector<std::string> ref;
  std::string tokenize, smooth_method;
  std::optional<double> smooth_value;
  int chrf_word_order{};
  bool lowercase{}, chrf_lowercase{}, normalize{};
  std::string baseline, detokenize;
  bool confidence{};
  int resamples{};
  bool ter_case_sensitive{}, ter_normalized{}, ter_no_punct{}, ter_asian_support{};
  bool sentence_level{};
  std::string training_tokenize;  ///< --tokenize of `baton train`.
};

}  // namespace baton::settings
