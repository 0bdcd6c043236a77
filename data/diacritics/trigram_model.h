#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/io/line_reader.h"

namespace baton::data {

/// A back-off language model of up to three words, as an ARPA file holds it.
class TrigramModel {
 public:
  /// A word's place in `words()`. Every model starts with these three.
  using Word = std::uint32_t;
  static constexpr Word kUnknown = 0, kStart = 1, kEnd = 2;
  static constexpr int kWordBits = 21;
  static constexpr Word kMostWords = (Word{1} << kWordBits) - 1;
  static constexpr std::size_t kMostNgrams = std::size_t{1} << 26;

  /// Reads an ARPA file. Throws `InputError` if it is damaged, cut short, or of a higher order.
  explicit TrigramModel(LineReader& arpa);

  /// Estimates a model by interpolated Kneser-Ney smoothing, and gives its ARPA file. `words`
  /// starts with `special_words()`. Each sentence of `text` lies between kStart and kEnd. Trigrams
  /// that occur once are left out: they are three quarters of all, and decide next to nothing.
  static std::string estimate(std::span<const std::string> words, std::span<const Word> text);
  static std::vector<std::string> special_words() { return {"<unk>", "<s>", "</s>"}; }

  const std::vector<std::string>& words() const { return words_; }

  /// The base-10 logarithm of the probability that `third` follows the other two.
  float log_probability(Word first, Word second, Word third) const;

 private:
  /// An n-gram's words, with the last in the lowest bits.
  using Key = std::uint64_t;
  static Key extended(Key context, Word word) { return context << kWordBits | word; }

  struct Ngram {
    Key key = 0;
    float log_probability = 0;
    float backoff = 0;
  };

  const Ngram* find(int order, Key key) const;

  std::vector<std::string> words_ = special_words();
  std::vector<Ngram> ngrams_[3];  // By order, each sorted by key.
};

}  // namespace baton::data
