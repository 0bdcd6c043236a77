#include "src/metrics/ngrams.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace baton::metrics {
namespace {

using Ngrams = std::vector<std::u32string_view>;

Ngrams sorted_ngrams(std::u32string_view sentence, std::size_t order) {
  Ngrams ngrams;
  for (std::size_t at = 0; at + order <= sentence.size(); ++at) {
    ngrams.push_back(sentence.substr(at, order));
  }
  std::sort(ngrams.begin(), ngrams.end());
  return ngrams;
}

}  // namespace

std::int64_t count_ngrams(const Symbols& sentence, std::size_t order) {
  return sentence.size() < order ? 0 : static_cast<std::int64_t>(sentence.size() - order + 1);
}

// On sorted lists with repeats, a union keeps the larger count and an intersection the smaller.
std::int64_t count_matches(const Symbols& hypothesis, std::span<const Symbols> references,
                           std::size_t order) {
  Ngrams allowed;
  for (const Symbols& reference : references) {
    const Ngrams ngrams = sorted_ngrams(reference, order);
    Ngrams merged;
    std::set_union(allowed.begin(), allowed.end(), ngrams.begin(), ngrams.end(),
                   std::back_inserter(merged));
    allowed = std::move(merged);
  }
  const Ngrams ngrams = sorted_ngrams(hypothesis, order);
  Ngrams matches;
  std::set_intersection(ngrams.begin(), ngrams.end(), allowed.begin(), allowed.end(),
                        std::back_inserter(matches));
  return static_cast<std::int64_t>(matches.size());
}

}  // namespace baton::metrics
