#include "src/metrics/score.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "data/text/moses.h"
#include "data/text/text.h"
#include "src/base/console.h"
#include "src/metrics/bleu.h"
#include "src/metrics/choices.h"
#include "src/metrics/chrf.h"
#include "src/metrics/unicode.h"

namespace baton::metrics {
namespace {

using Json = nlohmann::ordered_json;

enum class Metric : std::uint8_t { kBleu, kChrf, kChrfPlusPlus, kTer };
constexpr Choices<Metric, 4> kMetrics = {"--metrics", {"bleu", "chrf", "chrf++", "ter"}};

/// The version of sacreBLEU whose figures these are.
constexpr std::string_view kSacrebleuVersion = "2.6.0";
/// sacreBLEU warns at this many hypotheses that end in " .".
constexpr std::int64_t kTokenizedLinesToWarn = 100;

struct Segment {
  std::string hypothesis;
  std::string baseline;
  std::vector<std::string> references;
};

/// A test set as it is scored: normalised, and a sentence at a time.
struct Segments {
  std::vector<Segment> segments;
  std::int64_t normalized_lines = 0;  ///< Hypotheses and references that NFC changed.
  bool has_baseline = false;
  bool lacks_spaces = false;
};

struct Estimate {
  double score = 0;
  std::vector<double> resampled;  ///< Empty unless the bootstrap was asked for.
  std::vector<double> sentences;  ///< Empty unless a score for each was asked for.
};

struct Result {
  Metric metric;
  std::string name;  ///< As sacreBLEU prints it.
  std::string settings;
  std::string sentence_settings;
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

Segments prepare_segments(const ScoreRequest& request, TestSet texts) {
  Segments set{.has_baseline = !texts.baseline.empty(),
               .lacks_spaces = lacks_spaces(texts.references.front())};
  const auto take = [&](std::string& line) {
    if (request.normalize && data::normalize_nfc(line)) ++set.normalized_lines;
    return request.detokenize.empty() ? std::move(line)
                                      : data::moses_detokenize(line, request.detokenize);
  };
  for (std::size_t i = 0; i < texts.hypotheses.size(); ++i) {
    Segment segment{take(texts.hypotheses[i]), set.has_baseline ? take(texts.baseline[i]) : ""};
    for (auto& lines : texts.references) segment.references.push_back(take(lines[i]));
    set.segments.push_back(std::move(segment));
  }
  return set;
}

bool resamples(const ScoreRequest& request, const Segments& set) {
  return request.confidence || set.has_baseline;
}

/// Fills in the result's estimates, and returns the system's statistics. `value` makes those of a
/// corpus a score, and `sentence_value` those of a sentence.
template <typename Scorer, typename Value>
auto estimate(const Scorer& scorer, const Value& value, const Value& sentence_value,
              const ScoreRequest& request, const Segments& set, Result& result) {
  using Statistics = decltype(scorer.statistics({}, {}));
  const int count = resamples(request, set) ? request.resamples : 0;
  const auto measure = [&](std::string Segment::*system, Estimate& into) {
    std::vector<Statistics> sentences;
    Statistics sum;
    for (const Segment& segment : set.segments) {
      if (request.poll) request.poll();
      const Statistics one = scorer.statistics(segment.*system, segment.references);
      sum += one;
      if (count > 0) sentences.push_back(one);
      if (request.sentence_level) into.sentences.push_back(sentence_value(one));
    }
    into.score = value(sum);
    into.resampled =
        resample_scores(sentences, count, request.seed, [&](const Statistics& resample) {
          if (request.poll) request.poll();
          return value(resample);
        });
    return sum;
  };
  if (set.has_baseline) measure(&Segment::baseline, result.baseline.emplace());
  return measure(&Segment::hypothesis, result.system);
}

BleuOptions bleu_options(const ScoreRequest& request, bool effective_order) {
  return {kTokenizers.parse(request.tokenize), request.lowercase,
          kSmoothings.parse(request.smooth_method), request.smooth_value, effective_order};
}

Result score_bleu(const ScoreRequest& request, const Segments& set) {
  const Bleu bleu(bleu_options(request, false));
  const Bleu sentence_bleu(bleu_options(request, true));
  Result result{Metric::kBleu, "BLEU", bleu.settings(), sentence_bleu.settings()};
  const auto value = [](const Bleu& metric) {
    return [&metric](const BleuStatistics& statistics) { return metric.score(statistics).score; };
  };
  const BleuStatistics sum =
      estimate(bleu, value(bleu), value(sentence_bleu), request, set, result);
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

Result score_chrf(Metric metric, const ScoreRequest& request, const Segments& set) {
  const Chrf chrf({metric == Metric::kChrf ? request.chrf_word_order : kChrfPlusPlusWordOrder,
                   request.chrf_lowercase});
  Result result{metric, chrf.name(), chrf.settings(), chrf.settings()};
  estimate(chrf, Chrf::score, Chrf::score, request, set, result);
  return result;
}

Result score_ter(const ScoreRequest& request, const Segments& set) {
  const Ter ter(request.ter);
  Result result{Metric::kTer, "TER", ter.settings(), ter.settings()};
  const TerStatistics sum = estimate(ter, Ter::score, Ter::score, request, set, result);
  result.details = {{"edits", sum.edits}, {"ref_len", sum.reference_length}};
  return result;
}

std::string signature(const std::string& settings, const ScoreRequest& request,
                      const Segments& set) {
  return fmt::format(
      "nrefs:{}|{}{}{}{}|version:baton-{}", set.segments.front().references.size(),
      resamples(request, set) ? fmt::format("bs:{}|seed:{}|", request.resamples, request.seed) : "",
      settings, set.normalized_lines > 0 ? "|norm:nfc" : "",
      request.detokenize.empty() ? "" : "|detok:" + request.detokenize, BATON_VERSION);
}

std::vector<std::string> find_notes(const std::vector<Metric>& metrics, const ScoreRequest& request,
                                    const Segments& set) {
  const Tokenizer tokenizer = kTokenizers.parse(request.tokenize);
  const bool has_bleu = std::ranges::count(metrics, Metric::kBleu) > 0;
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
  if (has_bleu && tokenizer != Tokenizer::kNone && tokenized >= kTokenizedLinesToWarn) {
    notes.push_back(fmt::format(
        "{} hypotheses end in \" .\", so the text looks tokenised. BLEU is comparable between "
        "systems on detokenised text (see --detokenize); for tokenised BLEU, use --tokenize none.",
        tokenized));
  }
  if (set.lacks_spaces && has_bleu && tokenizer != Tokenizer::kZh &&
      tokenizer != Tokenizer::kChar) {
    notes.emplace_back(kUnspacedAdvice);
  }
  if (set.lacks_spaces && std::ranges::count(metrics, Metric::kTer) > 0 &&
      !(request.ter.tokens.normalized && request.ter.tokens.asian_support)) {
    notes.emplace_back(
        "TER counts the words between spaces, and the references have few. For Chinese and "
        "Japanese, use --ter_normalized --ter_asian_support.");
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
                        const Segments& set, const std::vector<std::string>& notes) {
  std::string text;
  for (const Result& result : results) {
    text += fmt::format("{}|{} = {}{}\n", result.name, signature(result.settings, request, set),
                        describe(result.system), result.summary);
    if (!result.baseline) continue;
    text += fmt::format("  baseline = {}, difference = {:+.2f}, p = {:.4f}\n",
                        describe(*result.baseline), result.system.score - result.baseline->score,
                        result.p_value());
  }
  for (const std::string& note : notes) text += fmt::format("Note: {}\n", note);
  return text;
}

/// A line for each sentence and a column for each metric, so that `paste` puts it beside the text.
std::string format_sentences(const std::vector<Result>& results, const ScoreRequest& request,
                             const Segments& set, const std::vector<std::string>& notes) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    report::say(fmt::format("Column {}: {}|{}", i + 1, results[i].name,
                            signature(results[i].sentence_settings, request, set)));
  }
  for (const std::string& note : notes) report::notice(note);
  std::string text;
  for (std::size_t i = 0; i < set.segments.size(); ++i) {
    for (const Result& result : results)
      text += fmt::format("{:.4f}\t", result.system.sentences[i]);
    text.back() = '\n';
  }
  return text;
}

std::string format_json(const std::vector<Result>& results, const ScoreRequest& request,
                        const Segments& set, const std::vector<std::string>& notes) {
  Json json;
  Json signatures;
  Json details;
  for (const Result& result : results) {
    const std::string key(kMetrics.name_of(result.metric));
    json[key] = result.system.score;
    signatures[key] = signature(result.settings, request, set);
    details[key]["name"] = result.name;
    for (const auto& detail : result.details) details[key][detail.first] = detail.second;
    if (resamples(request, set)) details[key]["confidence"] = interval_json(result.system);
    if (request.sentence_level) {
      details[key]["sentence_signature"] = signature(result.sentence_settings, request, set);
      details[key]["sentence_scores"] = result.system.sentences;
    }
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

void check_settings(const ScoreRequest& request) {
  if (request.resamples < 1) throw std::invalid_argument("--resamples must be at least 1");
  if (request.sentence_level && !request.json &&
      (request.confidence || !request.baseline.empty())) {
    throw std::invalid_argument(
        "--confidence and --baseline are about the whole test set; add --json to get their "
        "figures beside those of --sentence_level");
  }
  parse_metrics(request.metrics);
  // The constructors check their options.
  const Bleu bleu(bleu_options(request, false));
  const Chrf chrf({request.chrf_word_order, request.chrf_lowercase});
}

}  // namespace

std::string score(const ScoreRequest& request, data::LineReader& hypotheses) {
  if (request.references.empty()) throw std::invalid_argument("scoring needs --ref FILE");
  check_settings(request);
  return score(request, read_test_set(hypotheses, request.references, request.baseline));
}

std::string score(const ScoreRequest& request, TestSet set) {
  check_settings(request);
  set.check();
  const Segments segments = prepare_segments(request, std::move(set));
  const std::vector<Metric> metrics = parse_metrics(request.metrics);
  std::vector<Result> results;
  results.reserve(metrics.size());
  for (const Metric metric : metrics) {
    results.push_back(metric == Metric::kBleu  ? score_bleu(request, segments)
                      : metric == Metric::kTer ? score_ter(request, segments)
                                               : score_chrf(metric, request, segments));
  }
  const std::vector<std::string> notes = find_notes(metrics, request, segments);
  if (request.json) return format_json(results, request, segments, notes);
  return request.sentence_level ? format_sentences(results, request, segments, notes)
                                : format_text(results, request, segments, notes);
}

}  // namespace baton::metrics
