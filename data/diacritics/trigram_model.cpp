#include "data/diacritics/trigram_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "data/text/text.h"

namespace baton::data {
namespace {

/// For a special word that the file does not list.
constexpr float kUnlisted = -99;

float number_in(std::string_view field, const LineReader& arpa) {
  float value = 0;
  const auto [stop, fault] = std::from_chars(field.data(), field.data() + field.size(), value);
  if (fault != std::errc() || stop != field.data() + field.size() || !std::isfinite(value)) {
    arpa.fail(fmt::format("{} is not a number", quote(field)));
  }
  return value;
}

/// The n of a line such as `\2-grams:`.
int order_of(std::string_view heading, const LineReader& arpa) {
  for (const int order : {1, 2, 3}) {
    if (heading == fmt::format("\\{}-grams:", order)) return order;
  }
  arpa.fail(fmt::format("{} is no section of an ARPA file of up to trigrams", quote(heading)));
}

}  // namespace

TrigramModel::TrigramModel(LineReader& arpa) {
  std::unordered_map<std::string, Word> ids;
  for (const std::string& word : words_) {
    ngrams_[0].push_back({ids.size(), kUnlisted});
    ids.emplace(word, ids.size());
  }
  const auto id_of = [&](std::string_view word, bool may_be_new) {
    const auto [found, is_new] = ids.try_emplace(std::string(word), words_.size());
    if (!is_new) return found->second;
    if (!may_be_new) arpa.fail(fmt::format("{} is not among the 1-grams", quote(word)));
    if (words_.size() == kMostWords) arpa.fail(fmt::format("more than {} words", kMostWords));
    words_.emplace_back(word);
    ngrams_[0].emplace_back();
    return found->second;
  };

  int order = 0;  // The header's counts are not needed.
  for (std::string line; arpa.next(line);) {
    const std::vector<std::string_view> fields = split_tokens(line);
    if (fields.empty() || fields[0] == "\\data\\") continue;
    if (fields[0] == "\\end\\") {
      for (auto& ngrams : ngrams_) std::ranges::sort(ngrams, {}, &Ngram::key);
      return;
    }
    const bool is_heading = fields[0].starts_with('\\');
    if (is_heading) order = order_of(fields[0], arpa);
    if (is_heading || order == 0) continue;
    const auto numbers = std::ssize(fields) - order;
    if (numbers != 1 && numbers != 2) {
      arpa.fail(fmt::format("a {}-gram needs a probability and {} words", order, order));
    }
    Ngram ngram{0, number_in(fields[0], arpa), numbers == 2 ? number_in(fields.back(), arpa) : 0};
    for (int i = 1; i <= order; ++i) ngram.key = extended(ngram.key, id_of(fields[i], order == 1));
    std::vector<Ngram>& ngrams = ngrams_[order - 1];
    if (ngrams.size() == kMostNgrams) arpa.fail(fmt::format("more than {} n-grams", kMostNgrams));
    (order == 1 ? ngrams[ngram.key] : ngrams.emplace_back()) = ngram;
  }
  arpa.fail("it ends without \\end\\, so it is cut short or no ARPA file");
}

const TrigramModel::Ngram* TrigramModel::find(int order, Key key) const {
  const std::vector<Ngram>& ngrams = ngrams_[order - 1];
  const auto found = std::ranges::lower_bound(ngrams, key, {}, &Ngram::key);
  return found != ngrams.end() && found->key == key ? &*found : nullptr;
}

float TrigramModel::log_probability(Word first, Word second, Word third) const {
  float backoff = 0;
  if (const Ngram* context = find(2, extended(first, second))) {
    if (const Ngram* all = find(3, extended(context->key, third))) return all->log_probability;
    backoff = context->backoff;
  }
  if (const Ngram* pair = find(2, extended(second, third))) return backoff + pair->log_probability;
  return backoff + ngrams_[0][second].backoff + ngrams_[0][third].log_probability;
}

}  // namespace baton::data
