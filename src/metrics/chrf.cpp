#include "src/metrics/chrf.h"

#include <fmt/format.h>

#include <stdexcept>
#include <vector>

#include "src/metrics/ngrams.h"
#include "src/metrics/unicode.h"

namespace baton::metrics {
namespace {

constexpr int kBeta = 2;

struct Sentence {
  Symbols characters;  ///< Without white space.
  Symbols words;
};

/// Where to cut one punctuation mark off a word: its last character if it can, else its first.
/// 0 leaves the word whole.
std::size_t punctuation_cut(std::u32string_view word) {
  if (word.size() == 1) return 0;
  if (is_ascii_punctuation(word.back())) return word.size() - 1;
  return is_ascii_punctuation(word.front()) ? 1 : 0;
}

Sentence split_sentence(std::u32string_view text, WordNumbers<char32_t>& number) {
  Sentence sentence;
  std::vector<std::u32string_view> words;
  for (const std::u32string_view word : split_words(text)) {
    sentence.characters += word;
    const std::size_t cut = punctuation_cut(word);
    if (cut > 0) words.push_back(word.substr(0, cut));
    words.push_back(word.substr(cut));
  }
  sentence.words = number(words);
  return sentence;
}

ChrfStatistics::Counts count_order(const Symbols& hypothesis, const Symbols& reference, int order) {
  const std::int64_t in_reference = count_ngrams(reference, order);
  // A hypothesis is not blamed for n-grams that are longer than its reference.
  if (in_reference == 0) return {};
  return {count_ngrams(hypothesis, order), in_reference,
          count_matches(hypothesis, {&reference, 1}, order)};
}

ChrfStatistics count(const Sentence& hypothesis, const Sentence& reference, int word_order) {
  ChrfStatistics statistics;
  for (int i = 0; i < kChrfCharacterOrders; ++i) {
    statistics.orders[i] = count_order(hypothesis.characters, reference.characters, i + 1);
  }
  for (int i = 0; i < word_order; ++i) {
    statistics.orders[kChrfCharacterOrders + i] =
        count_order(hypothesis.words, reference.words, i + 1);
  }
  return statistics;
}

}  // namespace

ChrfStatistics& ChrfStatistics::operator+=(const ChrfStatistics& other) {
  for (std::size_t i = 0; i < orders.size(); ++i) {
    orders[i].hypothesis += other.orders[i].hypothesis;
    orders[i].reference += other.orders[i].reference;
    orders[i].matches += other.orders[i].matches;
  }
  return *this;
}

Chrf::Chrf(const ChrfOptions& options) : options_(options) {
  if (options.word_order < 0 || options.word_order > kMaxChrfWordOrder) {
    throw std::invalid_argument(fmt::format("--chrf_word_order must be from 0 to {}, not {}",
                                            kMaxChrfWordOrder, options.word_order));
  }
}

ChrfStatistics Chrf::statistics(std::string_view hypothesis,
                                std::span<const std::string> references) const {
  if (references.empty()) throw std::invalid_argument("chrF needs a reference");
  WordNumbers<char32_t> number;
  const auto split = [&](std::string_view line) {
    return split_sentence(prepare(line, options_.lowercase), number);
  };
  const Sentence sentence = split(hypothesis);
  ChrfStatistics best = count(sentence, split(references.front()), options_.word_order);
  for (const std::string& reference : references.subspan(1)) {
    const ChrfStatistics other = count(sentence, split(reference), options_.word_order);
    if (score(other) > score(best)) best = other;
  }
  return best;
}

// The operations are in sacreBLEU's order, so that rounding breaks ties between references alike.
double Chrf::score(const ChrfStatistics& statistics) {
  double precision = 0;
  double recall = 0;
  int orders = 0;
  for (const ChrfStatistics::Counts& counts : statistics.orders) {
    if (counts.hypothesis == 0 || counts.reference == 0) continue;
    precision += static_cast<double>(counts.matches) / static_cast<double>(counts.hypothesis);
    recall += static_cast<double>(counts.matches) / static_cast<double>(counts.reference);
    ++orders;
  }
  if (precision + recall == 0) return 0;
  precision /= orders;
  recall /= orders;
  constexpr double kWeight = kBeta * kBeta;
  return 100 * ((1 + kWeight) * precision * recall / (kWeight * precision + recall));
}

std::string Chrf::name() const {
  return fmt::format("chrF{}{}", kBeta, std::string(options_.word_order, '+'));
}

std::string Chrf::settings() const {
  return fmt::format("case:{}|eff:yes|nc:{}|nw:{}|space:no", options_.lowercase ? "lc" : "mixed",
                     kChrfCharacterOrders, options_.word_order);
}

}  // namespace baton::metrics
