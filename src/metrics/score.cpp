#include "src/metrics/score.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "data/text/moses.h"
#include "data/text/text.h"
#include "src/metrics/bleu.h"
#include "src/metrics/choices.h"
#include "src/metrics/chrf.h"

namespace baton::metrics {
namespace {

using Json = nlohmann::ordered_json;

enum class Metric : std::uint8_t { kBleu, kChrf, kChrfPlusPlus };
constexpr Choices<Metric, 3> kMetrics = {"--metrics", {"bleu", "chrf", "chrf++"}};

/// The version of sacreBLEU whose figures these are.
constexpr std::string_view kSacrebleuVersion = "2.6.0";
/// sacreBLEU warns at this many hypotheses that end in " .".
constexpr std::int64_t kTokenizedLinesToWarn = 100;

struct Segment {
  std::string hypothesis;
  std::string baseline;
  std::vector<std::string> references;
};

struct TestSet {
  std::vector<Segment> segments;
  std::int64_t normalized_lines = 0;  ///< Hypotheses and references that NFC changed.
};

struct Estimate {
  double score = 0;
  std::vector<double> resampled;  ///< Empty unless the bootstrap was asked for.
};

struct Result {
  Metric metric;
  std::string name;  ///< As sacreBLEU prints it.
  std::string settings;
  Estimate system;
  std::string summary;  ///< What follows the score in the text.
  std::vector<std::pair<std::string, Json>> details;
  std::optional<Estimate> baseline;

  double p_value() const {
    return paired_p_value(system.resampled, baseline->resampled, system.score - baseline->score);
  }
};

std::vector<Metric> parse_metrics(const std::vector<std::string>& names) {
  if (names.empty()) throw std::invalid_argument("--metrics needs at least one name");
  std::vector<Metric> metrics;
  for (const std::string& name : names) {
    const Metric metric = kMetrics.parse(name);
    if (std::count(metrics.begin(), metrics.end(), metric) == 0) metrics.push_back(metric);
  }
  return metrics;
}

TestSet read_test_set(const ScoreRequest& request, data::LineReader& reader) {
  // References come first, so that a wrong path is reported without waiting for standard input.
  std::vector<std::vector<std::string>> references;
  references.reserve(request.references.size());
  for (const auto& path : request.references) references.push_back(data::read_lines(path));
  std::vector<std::string> baseline;
  if (!request.baseline.empty()) baseline = data::read_lines(request.baseline);
  std::vector<std::string> hypotheses;
  for (std::string line; reader.next(line);) {
    // Lines without a reference are only counted, for the message.
    if (hypotheses.size() < references.front().size()) hypotheses.push_back(line);
  }
  if (!request.baseline.empty()) {
    data::require_equal_lines(reader.name(), reader.line_number(), request.baseline.string(),
                              std::ssize(baseline));
  }
  for (std::size_t r = 0; r < references.size(); ++r) {
    data::require_equal_lines(reader.name(), reader.line_number(), request.references[r].string(),
                              std::ssize(references[r]));
  }
  if (hypotheses.empty()) throw data::InputError(reader.name() + ": has no lines to score");

  TestSet set;
  const auto take = [&](std::string& line) {
    if (request.normalize && data::normalize_nfc(line)) ++set.normalized_lines;
    return request.detokenize.empty() ? std::move(line)
                                      : data::moses_detokenize(line, request.detokenize);
  };
  for (std::size_t i = 0; i < hypotheses.size(); ++i) {
    Segment segment{take(hypotheses[i]), baseline.empty() ? "" : take(baseline[i])};
    for (auto& lines : references) segment.references.push_back(take(lines[i]));
    set.segments.push_back(std::move(segment));
  }
  return set;
}

bool resamples(const ScoreRequest& request) {
  return request.confidence || !request.baseline.empty();
}

/// Fills in the result's estimates, and returns the system's statistics. `value` makes them a
/// score.
template <typename Scorer, typename Value>
auto estimate(const Scorer& scorer, const Value& value, const ScoreRequest& request,
              const TestSet& set, Result& result) {
  using Statistics = decltype(scorer.statistics({}, {}));
  const auto measure = [&](std::string Segment::*system, Estimate& into) {
    std::vector<Statistics> sentences;
    Statistics sum;
    for (const Segment& segment : set.segments) {
      sum += sentences.emplace_back(scorer.statistics(segment.*system, segment.references));
    }
    into = {value(sum), resample_scores(sentences, resamples(request) ? request.resamples : 0,
                                        request.seed, value)};
    return sum;
  };
  if (!request.baseline.empty()) measure(&Segment::baseline, result.baseline.emplace());
  return measure(&Segment::hypothesis, result.system);
}

Result score_bleu(const Bleu& bleu, const ScoreRequest& request, const TestSet& set) {
  Result result{Metric::kBleu, "BLEU", bleu.settings()};
  const auto value = [&](const BleuStatistics& statistics) { return bleu.score(statistics).score; };
  const BleuStatistics sum = estimate(bleu, value, request, set, result);
  const BleuScore score = bleu.score(sum);
  const auto& p = score.precisions;
  result.summary = fmt::format(
      " {:.1f}/{:.1f}/{:.1f}/{:.1f} (BP = {:.3f} ratio = {:.3f} hyp_len = {} ref_len = {})", p[0],
      p[1], p[2], p[3], score.brevity_penalty, score.length_ratio, sum.hypothesis_length,
      sum.reference_length);
  result.details = {{"precisions", p},
                    {"matches", sum.matches},
                    {"totals", sum.totals},
                    {"brevity_penalty", score.brevity_penalty},
                    {"hyp_len", sum.hypothesis_length},
                    {"ref_len", sum.reference_length}};
  return result;
}

Result score_chrf(Metric metric, const Chrf& chrf, const ScoreRequest& request,
                  const TestSet& set) {
  Result result{metric, chrf.name(), chrf.settings()};
  estimate(chrf, Chrf::score, request, set, result);
  return result;
}

std::string signature(const Result& result, const ScoreRequest& request, const TestSet& set) {
  return fmt::format(
      "nrefs:{}|{}{}{}{}|version:baton-{}", set.segments.front().references.size(),
      resamples(request) ? fmt::format("bs:{}|seed:{}|", request.resamples, request.seed) : "",
      result.settings, set.normalized_lines > 0 ? "|norm:nfc" : "",
      request.detokenize.empty() ? "" : "|detok:" + request.detokenize, BATON_VERSION);
}

std::vector<std::string> find_notes(const TestSet& set, bool bleu_tokenizes) {
  std::vector<std::string> notes;
  if (set.normalized_lines > 0) {
    notes.push_back(fmt::format(
        "Normalising to NFC changed {} of the lines. sacreBLEU does not normalise, so its scores "
        "may differ; --normalize=false gives its figures.",
        set.normalized_lines));
  }
  const auto tokenized =
      std::count_if(set.segments.begin(), set.segments.end(), [](const Segment& segment) {
        const auto tokens = data::split_tokens(segment.hypothesis);
        return tokens.size() > 1 && tokens.back() == ".";
      });
  if (bleu_tokenizes && tokenized >= kTokenizedLinesToWarn) {
    notes.push_back(fmt::format(
        "{} hypotheses end in \" .\", so the text looks tokenised. BLEU is comparable between "
        "systems on detokenised text (see --detokenize); for tokenised BLEU, use --tokenize none.",
        tokenized));
  }
  return notes;
}

std::string describe(const Estimate& estimate) {
  if (estimate.resampled.empty()) return fmt::format("{:.2f}", estimate.score);
  const Interval interval = confidence_interval(estimate.resampled);
  return fmt::format("{:.2f} (\u03BC = {:.2f} \u00B1 {:.2f})", estimate.score, interval.mean,
                     interval.half_width());
}

Json interval_json(const Estimate& estimate) {
  const Interval interval = confidence_interval(estimate.resampled);
  return {{"mean", interval.mean},
          {"half_width", interval.half_width()},
          {"low", interval.low},
          {"high", interval.high}};
}

std::string format_text(const std::vector<Result>& results, const ScoreRequest& request,
                        const TestSet& set, const std::vector<std::string>& notes) {
  std::string text;
  for (const Result& result : results) {
    text += fmt::format("{}|{} = {}{}\n", result.name, signature(result, request, set),
                        describe(result.system), result.summary);
    if (!result.baseline) continue;
    text += fmt::format("  baseline = {}, difference = {:+.2f}, p = {:.4f}\n",
                        describe(*result.baseline), result.system.score - result.baseline->score,
                        result.p_value());
  }
  for (const std::string& note : notes) text += fmt::format("Note: {}\n", note);
  return text;
}

std::string format_json(const std::vector<Result>& results, const ScoreRequest& request,
                        const TestSet& set, const std::vector<std::string>& notes) {
  Json json;
  Json signatures;
  Json details;
  for (const Result& result : results) {
    const std::string key(kMetrics.name_of(result.metric));
    json[key] = result.system.score;
    signatures[key] = signature(result, request, set);
    details[key]["name"] = result.name;
    for (const auto& detail : result.details) details[key][detail.first] = detail.second;
    if (resamples(request)) details[key]["confidence"] = interval_json(result.system);
    if (!result.baseline) continue;
    details[key]["baseline"] = {{"score", result.baseline->score},
                                {"confidence", interval_json(*result.baseline)},
                                {"p_value", result.p_value()}};
  }
  json["signatures"] = std::move(signatures);
  json["details"] = std::move(details);
  json["sentences"] = set.segments.size();
  json["normalized_lines"] = set.normalized_lines;
  json["sacrebleu_version"] = kSacrebleuVersion;
  json["notes"] = notes;
  return json.dump(2) + '\n';
}

}  // namespace

std::string score(const ScoreRequest& request, data::LineReader& hypotheses) {
  if (request.references.empty()) throw std::invalid_argument("scoring needs --ref FILE");
  if (request.resamples < 1) throw std::invalid_argument("--resamples must be at least 1");
  const std::vector<Metric> metrics = parse_metrics(request.metrics);
  const Tokenizer tokenizer = kTokenizers.parse(request.tokenize);
  const Bleu bleu({tokenizer, request.lowercase, kSmoothings.parse(request.smooth_method),
                   request.smooth_value});
  const Chrf chrf({request.chrf_word_order, request.chrf_lowercase});
  const Chrf chrf_plus_plus({kChrfPlusPlusWordOrder, request.chrf_lowercase});

  const TestSet set = read_test_set(request, hypotheses);
  std::vector<Result> results;
  bool bleu_tokenizes = false;
  for (const Metric metric : metrics) {
    if (metric == Metric::kBleu) {
      results.push_back(score_bleu(bleu, request, set));
      bleu_tokenizes = tokenizer != Tokenizer::kNone;
    } else {
      results.push_back(
          score_chrf(metric, metric == Metric::kChrf ? chrf : chrf_plus_plus, request, set));
    }
  }
  const std::vector<std::string> notes = find_notes(set, bleu_tokenizes);
  return request.json ? format_json(results, request, set, notes)
                      : format_text(results, request, set, notes);
}

}  // namespace baton::metrics
