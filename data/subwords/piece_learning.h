#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "data/subwords/pieces.h"

namespace baton::data {

/// How often each word occurs.
class WordCounts {
 public:
  /// `line` is as a `PieceModel` will be given it.
  void add(std::string_view line);
  void add(const WordCounts& other);

  const std::unordered_map<std::string, std::int64_t>& counts() const { return counts_; }

 private:
  std::unordered_map<std::string, std::int64_t> counts_;
};

struct PieceOptions {
  /// Of the vocabulary. It comes out smaller if the text has too few pieces. It includes a piece
  /// for each of the 256 bytes, which spell unseen letters, unless those would leave too little
  /// room.
  int size = 8000;
  PieceKind kind = PieceKind::kUnigram;
  bool tokenized = false;  ///< Punctuation is split off already, so what is left belongs to words.
  bool may_grow = false;   ///< `size` is a default, which a large alphabet may raise.
  bool single_digits = false;  ///< No piece joins a digit to anything else.
  int cores = 0;               ///< The most to use, or 0 for all. It changes speed only.
};

/// Learns a model that changes no text. It depends on the counts and the options alone. Throws
/// `std::invalid_argument` if the size cannot hold the alphabet.
std::shared_ptr<const PieceModel> learn_pieces(const WordCounts& words,
                                               const PieceOptions& options);

}  // namespace baton::data
