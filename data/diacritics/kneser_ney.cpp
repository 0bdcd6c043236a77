// TrigramModel::estimate.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "data/diacritics/trigram_model.h"

namespace baton::data {
namespace {

constexpr double kDiscount = 0.75;
constexpr int kWordBits = TrigramModel::kWordBits;

struct Counted {
  std::uint64_t key = 0;
  std::uint32_t count = 0;
  double probability = 0;  ///< Zero if it is pruned.
  double backoff = 1;      ///< As a context.
};

std::vector<Counted> count(std::vector<std::uint64_t> keys) {
  std::ranges::sort(keys);
  std::vector<Counted> counted;
  for (const std::uint64_t key : keys) {
    if (counted.empty() || counted.back().key != key) counted.push_back({key});
    ++counted.back().count;
  }
  return counted;
}

std::uint64_t last_words(std::uint64_t key, int words) {
  return key & ((std::uint64_t{1} << words * kWordBits) - 1);
}

Counted& entry_of(std::vector<Counted>& ngrams, std::uint64_t key) {
  return *std::ranges::lower_bound(ngrams, key, {}, &Counted::key);
}

/// What each context's n-grams lose by the discount and by pruning goes to the order below.
void interpolate(std::vector<Counted>& ngrams, int order, std::uint32_t fewest,
                 std::vector<Counted>& lower) {
  const auto kept = [&](const Counted& ngram) {
    return ngram.count >= fewest ? ngram.count - kDiscount : 0;
  };
  for (auto begin = ngrams.begin(), end = begin; begin != ngrams.end(); begin = end) {
    const std::uint64_t context = begin->key >> kWordBits;
    double total = 0;
    double spare = 0;
    for (; end != ngrams.end() && end->key >> kWordBits == context; ++end) {
      total += end->count;
      spare += end->count - kept(*end);
    }
    entry_of(lower, context).backoff = spare / total;
    for (Counted& ngram : std::span(begin, end)) {
      if (ngram.count < fewest) continue;
      const double below = entry_of(lower, last_words(ngram.key, order - 1)).probability;
      ngram.probability = (kept(ngram) + spare * below) / total;
    }
  }
}

void append_section(std::string& arpa, int order, std::span<const Counted> ngrams,
                    std::span<const std::string> words) {
  const auto out = std::back_inserter(arpa);
  fmt::format_to(out, "\n\\{}-grams:\n", order);
  for (const Counted& ngram : ngrams) {
    fmt::format_to(out, "{:.2f}", std::log10(ngram.probability));
    for (int i = order - 1; i >= 0; --i) {
      arpa.append(i == order - 1 ? "\t" : " ")
          .append(words[last_words(ngram.key >> i * kWordBits, 1)]);
    }
    if (ngram.backoff != 1) fmt::format_to(out, "\t{:.2f}", std::log10(ngram.backoff));
    arpa += '\n';
  }
}

}  // namespace

std::string TrigramModel::estimate(std::span<const std::string> words, std::span<const Word> text) {
  std::vector<Key> triples;
  std::vector<Key> pairs;
  for (std::size_t i = 1; i < text.size(); ++i) {
    if (text[i] == kStart) continue;
    if (text[i - 1] == kStart) {
      pairs.push_back(extended(kStart, text[i]));
    } else {
      triples.push_back(extended(extended(text[i - 2], text[i - 1]), text[i]));
    }
  }
  // Below the top order, an n-gram counts once for each word that it follows.
  std::vector<Counted> trigrams = count(std::move(triples));
  for (const Counted& trigram : trigrams) pairs.push_back(last_words(trigram.key, 2));
  std::vector<Counted> bigrams = count(std::move(pairs));
  std::vector<Counted> unigrams;
  unigrams.reserve(words.size());
  const auto share = 1 / static_cast<double>(bigrams.size() + words.size());
  for (Key word = 0; word < words.size(); ++word) unigrams.push_back({word, 0, share});
  for (const Counted& bigram : bigrams) unigrams[last_words(bigram.key, 1)].probability += share;

  interpolate(bigrams, 2, 1, unigrams);
  interpolate(trigrams, 3, 2, bigrams);
  std::erase_if(trigrams, [](const Counted& trigram) { return trigram.probability == 0; });

  std::string arpa = fmt::format("\\data\\\nngram 1={}\nngram 2={}\nngram 3={}\n", unigrams.size(),
                                 bigrams.size(), trigrams.size());
  append_section(arpa, 1, unigrams, words);
  append_section(arpa, 2, bigrams, words);
  append_section(arpa, 3, trigrams, words);
  return arpa.append("\n\\end\\\n");
}

}  // namespace baton::data
