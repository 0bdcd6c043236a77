#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/io/line_reader.h"
#include "src/metrics/bootstrap.h"
#include "src/metrics/ter.h"
#include "src/metrics/test_set.h"

namespace baton::metrics {

/// The settings of `baton score`. The defaults are sacreBLEU's.
struct ScoreRequest {
  std::vector<std::filesystem::path> references;        ///< Each has a line for every hypothesis.
  std::vector<std::string> metrics = {"bleu", "chrf"};  ///< Of bleu, chrf, chrf++ and ter.
  std::string tokenize = "13a";                         ///< For BLEU: see `kTokenizers`.
  bool lowercase = false;                               ///< For BLEU alone, as in sacreBLEU.
  std::string smooth_method = "exp";                    ///< For BLEU: exp, none, floor or add-k.
  std::optional<double> smooth_value;  ///< For floor (default 0.1) and add-k (default 1).
  int chrf_word_order = 0;             ///< For the metric chrf. The metric chrf++ always has 2.
  bool chrf_lowercase = false;
  bool normalize = true;  ///< Compare text in NFC, which sacreBLEU does not do.
  bool json = false;
  std::string detokenize;  ///< The language, if all text is Moses-tokenised.
  bool confidence = false;
  std::filesystem::path baseline;  ///< Hypotheses for a paired test. It implies `confidence`.
  int resamples = 1000;
  std::uint64_t seed = kSacrebleuSeed;
  TerOptions ter;
  bool sentence_level = false;  ///< Also score each sentence. The text is then those scores alone.
  /// If set, it is called for each sentence and resample, and may throw to end the scoring.
  std::function<void()> poll;
};

/// Scores the lines of `hypotheses`, and returns the text or JSON to print, with its last newline.
///
/// A wrong setting is a `std::invalid_argument`, thrown before anything is read. A bad file or
/// unequal line counts are a `data::InputError`.
std::string score(const ScoreRequest& request, data::LineReader& hypotheses);

/// The same for text in memory. The request's files are not used.
std::string score(const ScoreRequest& request, TestSet set);

}  // namespace baton::metrics
