#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace baton::metrics {

/// A sentence as code points or as numbered words, so that n-grams of both are counted alike.
using Symbols = std::u32string;

/// Gives equal words equal numbers. One object serves a hypothesis and its references.
template <typename Char>
class WordNumbers {
 public:
  Symbols operator()(const std::vector<std::basic_string_view<Char>>& words) {
    Symbols symbols;
    for (const auto word : words) {
      const auto fresh = static_cast<char32_t>(numbers_.size());
      symbols += numbers_.try_emplace(std::basic_string<Char>(word), fresh).first->second;
    }
    return symbols;
  }

 private:
  std::unordered_map<std::basic_string<Char>, char32_t> numbers_;
};

std::int64_t count_ngrams(const Symbols& sentence, std::size_t order);

/// How many n-grams of `hypothesis` the references have. Each counts at most as often as it occurs
/// in any one reference.
std::int64_t count_matches(const Symbols& hypothesis, std::span<const Symbols> references,
                           std::size_t order);

}  // namespace baton::metrics
