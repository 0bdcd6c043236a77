#include "src/metrics/bleu.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>
#include <vector>

#include "src/metrics/unicode.h"

namespace baton::metrics {

BleuStatistics& BleuStatistics::operator+=(const BleuStatistics& other) {
  hypothesis_length += other.hypothesis_length;
  reference_length += other.reference_length;
  for (std::size_t i = 0; i < kBleuOrders; ++i) {
    matches[i] += other.matches[i];
    totals[i] += other.totals[i];
  }
  return *this;
}

BleuStatistics count_bleu(const Symbols& hypothesis, std::span<const Symbols> references) {
  if (references.empty()) throw std::invalid_argument("BLEU needs a reference");
  const auto closeness = [&](const Symbols& reference) {
    return std::pair(std::abs(std::ssize(reference) - std::ssize(hypothesis)), reference.size());
  };
  const auto closest = std::min_element(
      references.begin(), references.end(),
      [&](const Symbols& a, const Symbols& b) { return closeness(a) < closeness(b); });

  BleuStatistics statistics{std::ssize(hypothesis), std::ssize(*closest)};
  for (std::size_t i = 0; i < kBleuOrders; ++i) {
    statistics.matches[i] = count_matches(hypothesis, references, i + 1);
    statistics.totals[i] = count_ngrams(hypothesis, i + 1);
  }
  return statistics;
}

Bleu::Bleu(const BleuOptions& options)
    : options_(options),
      smooth_value_(
          options.smooth_value.value_or(options.smoothing == Smoothing::kFloor ? 0.1 : 1.0)) {
  if (options.smooth_value && !uses_smooth_value()) {
    throw std::invalid_argument("--smooth_value needs --smooth_method floor or add-k");
  }
  if (!std::isfinite(smooth_value_) || smooth_value_ < 0) {
    throw std::invalid_argument("--smooth_value must be a number that is not negative");
  }
}

BleuStatistics Bleu::statistics(std::string_view hypothesis,
                                std::span<const std::string> references) const {
  WordNumbers<char32_t> number;
  const auto words_of = [&](std::string_view line) {
    return number(split_words(tokenize(prepare(line, options_.lowercase), options_.tokenizer)));
  };
  std::vector<Symbols> reference_words;
  for (const std::string& reference : references) reference_words.push_back(words_of(reference));
  return count_bleu(words_of(hypothesis), reference_words);
}

BleuScore Bleu::score(const BleuStatistics& statistics) const {
  const auto length = static_cast<double>(statistics.hypothesis_length);
  const auto wanted = static_cast<double>(statistics.reference_length);
  BleuScore result;
  if (wanted > 0) result.length_ratio = length / wanted;
  if (length < wanted) result.brevity_penalty = length > 0 ? std::exp(1 - wanted / length) : 0;
  // With no word right, smoothing must not make up a score.
  if (statistics.matches[0] == 0) return result;

  result.precisions = precisions(statistics);
  double log_sum = 0;
  std::size_t orders = 0;
  for (; orders < kBleuOrders; ++orders) {
    const double total = static_cast<double>(statistics.totals[orders]) + added_count(orders);
    if (options_.effective_order && total == 0) break;
    if (result.precisions[orders] == 0) return result;
    log_sum += std::log(result.precisions[orders]);
  }
  result.score = result.brevity_penalty * std::exp(log_sum / static_cast<double>(orders));
  return result;
}

std::array<double, kBleuOrders> Bleu::precisions(const BleuStatistics& statistics) const {
  std::array<double, kBleuOrders> result{};
  double halving = 1;
  for (std::size_t i = 0; i < kBleuOrders; ++i) {
    const double added = added_count(i);
    const double total = static_cast<double>(statistics.totals[i]) + added;
    double matches = static_cast<double>(statistics.matches[i]) + added;
    if (total == 0) break;
    if (matches == 0 && options_.smoothing == Smoothing::kFloor) matches = smooth_value_;
    if (matches == 0 && options_.smoothing == Smoothing::kExp) matches = halving /= 2;
    result[i] = 100 * matches / total;
  }
  return result;
}

double Bleu::added_count(std::size_t order_index) const {
  return options_.smoothing == Smoothing::kAddK && order_index > 0 ? smooth_value_ : 0;
}

bool Bleu::uses_smooth_value() const {
  return options_.smoothing == Smoothing::kFloor || options_.smoothing == Smoothing::kAddK;
}

std::string Bleu::settings() const {
  return fmt::format("case:{}|eff:{}|tok:{}|smooth:{}{}", options_.lowercase ? "lc" : "mixed",
                     options_.effective_order ? "yes" : "no",
                     kTokenizers.name_of(options_.tokenizer),
                     kSmoothings.name_of(options_.smoothing),
                     uses_smooth_value() ? fmt::format("[{:.2f}]", smooth_value_) : "");
}

}  // namespace baton::metrics
