#include "src/metrics/score.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "data/text.h"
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
  std::vector<std::string> references;
};

struct TestSet {
  std::vector<Segment> segments;
  std::int64_t normalized_lines = 0;  ///< Hypotheses and references that NFC changed.
};

struct Result {
  Metric metric;
  std::string name;  ///< As sacreBLEU prints it.
  std::string settings;
  double score = 0;
  std::string summary;  ///< What follows the score in the text.
  std::vector<std::pair<std::string, Json>> details;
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
  std::vector<std::string> hypotheses = data::read_lines(reader);
  for (std::size_t r = 0; r < references.size(); ++r) {
    data::require_equal_lines(reader.name(), std::ssize(hypotheses), request.references[r].string(),
                              std::ssize(references[r]));
  }
  if (hypotheses.empty()) throw data::InputError(reader.name() + ": has no lines to score");

  TestSet set;
  const auto take = [&](std::string& line) {
    if (request.normalize && data::normalize_nfc(line)) ++set.normalized_lines;
    return std::move(line);
  };
  for (std::size_t i = 0; i < hypotheses.size(); ++i) {
    Segment segment{take(hypotheses[i])};
    for (auto& lines : references) segment.references.push_back(take(lines[i]));
    set.segments.push_back(std::move(segment));
  }
  return set;
}

template <typename Scorer>
auto sum_statistics(const Scorer& scorer, const TestSet& set) {
  decltype(scorer.statistics({}, {})) sum;
  for (const Segment& segment : set.segments) {
    sum += scorer.statistics(segment.hypothesis, segment.references);
  }
  return sum;
}

Result score_bleu(const Bleu& bleu, const TestSet& set) {
  const BleuStatistics sum = sum_statistics(bleu, set);
  const BleuScore score = bleu.score(sum);
  const auto& p = score.precisions;
  return {Metric::kBleu,
          "BLEU",
          bleu.settings(),
          score.score,
          fmt::format(" {:.1f}/{:.1f}/{:.1f}/{:.1f} (BP = {:.3f} ratio = {:.3f} hyp_len = {} "
                      "ref_len = {})",
                      p[0], p[1], p[2], p[3], score.brevity_penalty, score.length_ratio,
                      sum.hypothesis_length, sum.reference_length),
          {{"precisions", p},
           {"matches", sum.matches},
           {"totals", sum.totals},
           {"brevity_penalty", score.brevity_penalty},
           {"hyp_len", sum.hypothesis_length},
           {"ref_len", sum.reference_length}}};
}

Result score_chrf(Metric metric, const Chrf& chrf, const TestSet& set) {
  return {metric, chrf.name(), chrf.settings(), Chrf::score(sum_statistics(chrf, set))};
}

std::string signature(const Result& result, const TestSet& set) {
  return fmt::format("nrefs:{}|{}{}|version:baton-{}", set.segments.front().references.size(),
                     result.settings, set.normalized_lines > 0 ? "|norm:nfc" : "", BATON_VERSION);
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
        "systems on detokenised text; for tokenised BLEU, use --tokenize none.",
        tokenized));
  }
  return notes;
}

std::string format_text(const std::vector<Result>& results, const TestSet& set,
                        const std::vector<std::string>& notes) {
  std::string text;
  for (const Result& result : results) {
    text += fmt::format("{}|{} = {:.2f}{}\n", result.name, signature(result, set), result.score,
                        result.summary);
  }
  for (const std::string& note : notes) text += fmt::format("Note: {}\n", note);
  return text;
}

std::string format_json(const std::vector<Result>& results, const TestSet& set,
                        const std::vector<std::string>& notes) {
  Json json;
  Json signatures;
  Json details;
  for (const Result& result : results) {
    const std::string key(kMetrics.name_of(result.metric));
    json[key] = result.score;
    signatures[key] = signature(result, set);
    details[key]["name"] = result.name;
    for (const auto& detail : result.details) details[key][detail.first] = detail.second;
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
      results.push_back(score_bleu(bleu, set));
      bleu_tokenizes = tokenizer != Tokenizer::kNone;
    } else {
      results.push_back(score_chrf(metric, metric == Metric::kChrf ? chrf : chrf_plus_plus, set));
    }
  }
  const std::vector<std::string> notes = find_notes(set, bleu_tokenizes);
  return request.json ? format_json(results, set, notes) : format_text(results, set, notes);
}

}  // namespace baton::metrics
