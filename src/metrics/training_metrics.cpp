#include "src/metrics/training_metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <utility>
#include <vector>

#include "data/text/moses.h"
#include "data/text/text.h"
#include "src/base/console.h"
#include "src/metrics/bleu.h"
#include "src/metrics/choices.h"
#include "src/metrics/chrf.h"
#include "src/metrics/ngrams.h"
#include "src/metrics/unicode.h"

namespace baton::metrics {
namespace {

enum class Metric : std::uint8_t { kBleu, kRouge, kAccuracy, kWordAccuracy, kChrf, kSacrebleu };
constexpr Choices<Metric, 6> kMetrics = {
    "--metrics", {"bleu", "rouge", "accuracy", "word_accuracy", "chrf", "sacrebleu"}};

/// tensorflow/nmt takes these names in any case.
Metric parse_metric(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return kMetrics.parse(lower);
}

/// A hypothesis and its reference, in NFC and as numbered tokens.
struct Pair {
  Pair(std::string hypothesis_line, std::string reference_line)
      : hypothesis_text(std::move(hypothesis_line)), reference_text(std::move(reference_line)) {
    data::normalize_nfc(hypothesis_text);
    data::normalize_nfc(reference_text);
    WordNumbers<char> number;
    hypothesis = number(data::split_tokens(hypothesis_text));
    reference = number(data::split_tokens(reference_text));
  }

  std::string hypothesis_text;
  std::string reference_text;
  Symbols hypothesis;
  Symbols reference;
};

double bleu(const std::vector<Pair>& pairs) {
  BleuStatistics sum;
  for (const Pair& pair : pairs) sum += count_bleu(pair.hypothesis, {&pair.reference, 1});
  return Bleu({.smoothing = Smoothing::kNone}).score(sum).score;
}

double sacrebleu(const std::vector<Pair>& pairs, const BleuOptions& options,
                 std::string_view language) {
  const auto ordinary = [&](const std::string& text) {
    return language.empty() ? text : data::moses_detokenize(text, language);
  };
  const Bleu metric(options);
  BleuStatistics sum;
  for (const Pair& pair : pairs) {
    const std::string reference = ordinary(pair.reference_text);
    sum += metric.statistics(ordinary(pair.hypothesis_text), {&reference, 1});
  }
  return metric.score(sum).score;
}

double chrf(const std::vector<Pair>& pairs) {
  const Chrf metric;
  ChrfStatistics sum;
  for (const Pair& pair : pairs) {
    sum += metric.statistics(pair.hypothesis_text, {&pair.reference_text, 1});
  }
  return Chrf::score(sum);
}

int longest_common_subsequence(const Symbols& a, const Symbols& b) {
  std::vector<int> row(b.size() + 1, 0);
  for (const char32_t symbol : a) {
    int diagonal = 0;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const int length = symbol == b[j - 1] ? diagonal + 1 : std::max(row[j], row[j - 1]);
      diagonal = std::exchange(row[j], length);
    }
  }
  return row.back();
}

/// ROUGE-L's F score, with the ratio of precision to recall as its beta.
double rouge_l(const Pair& pair) {
  const double common = longest_common_subsequence(pair.hypothesis, pair.reference);
  if (common == 0) return pair.hypothesis == pair.reference ? 1 : 0;
  const double precision = common / static_cast<double>(pair.hypothesis.size());
  const double recall = common / static_cast<double>(pair.reference.size());
  const double weight = (precision / recall) * (precision / recall);
  return (1 + weight) * recall * precision / (recall + weight * precision);
}

double accuracy(const Pair& pair) {
  return pair.hypothesis == pair.reference ? 1 : 0;
}

double word_accuracy(const Pair& pair) {
  const std::size_t shorter = std::min(pair.hypothesis.size(), pair.reference.size());
  const std::size_t longer = std::max(pair.hypothesis.size(), pair.reference.size());
  if (longer == 0) return 1;
  double matches = 0;
  for (std::size_t i = 0; i < shorter; ++i) matches += pair.hypothesis[i] == pair.reference[i];
  return matches / static_cast<double>(longer);
}

double mean_percent(const std::vector<Pair>& pairs, double (*measure)(const Pair&)) {
  double sum = 0;
  for (const Pair& pair : pairs) sum += measure(pair);
  return pairs.empty() ? 0 : 100 * sum / static_cast<double>(pairs.size());
}

}  // namespace

void check_training_metric(std::string_view name) {
  parse_metric(name);
}

double evaluate(std::string_view name, std::span<const std::string> hypotheses,
                std::span<const std::string> references, std::string_view moses_language,
                std::string_view tokenizer) {
  const Metric metric = parse_metric(name);
  if (hypotheses.size() != references.size()) {
    throw std::invalid_argument(fmt::format("cannot score {} hypotheses against {} references",
                                            hypotheses.size(), references.size()));
  }
  std::vector<Pair> pairs;
  pairs.reserve(hypotheses.size());
  for (std::size_t i = 0; i < hypotheses.size(); ++i) {
    pairs.emplace_back(hypotheses[i], references[i]);
  }
  const Tokenizer splitting = tokenizer.empty() ? Tokenizer::k13a : kTokenizers.parse(tokenizer);
  if (metric == Metric::kBleu) {
    if (tokenizer.empty()) return bleu(pairs);
    return sacrebleu(pairs, {.tokenizer = splitting, .smoothing = Smoothing::kNone}, "");
  }
  if (metric == Metric::kSacrebleu) return sacrebleu(pairs, {splitting}, moses_language);
  if (metric == Metric::kChrf) return chrf(pairs);
  if (metric == Metric::kRouge) return mean_percent(pairs, rouge_l);
  return mean_percent(pairs, metric == Metric::kAccuracy ? accuracy : word_accuracy);
}

void notice_unspaced_references(std::span<const std::string> references,
                                std::string_view tokenizer) {
  if (tokenizer == "zh" || tokenizer == "char" || !lacks_spaces(references)) return;
  report::notice(kUnspacedAdvice);
}

}  // namespace baton::metrics
