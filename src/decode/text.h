#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/subwords/pieces.h"
#include "data/base/sentences.h"
#include "data/text/text.h"
#include "data/vocabulary/vocabulary.h"
#include "src/search/inference_engine.h"

// The text on either side of a InferenceEngine.

namespace baton::decode {

/// The longest sentence that is translated or scored, in tokens.
inline constexpr int kMaxSentenceTokens = 4096;

/// Throws data::InputError for a line beyond that limit. `flag` is the one that would cut it.
[[noreturn]] void refuse_long_line(std::string_view file, std::int64_t line, std::size_t tokens,
                                   std::string_view flag);

/// Lines of input, as the model reads them.
struct Lines {
  data::Sentences ids;
  std::vector<std::string> tokenized;  ///< As the corpus would have them.
  std::vector<std::int64_t> numbers;   ///< From 1.

  std::size_t size() const { return numbers.size(); }
};

/// Turns lines of input into word ids.
class LineEncoder {
 public:
  /// Lines are cut to `max_length` tokens, with a warning, unless that is zero. Messages call the
  /// input `name`. With a `language`, lines are ordinary text that is tokenised first.
  LineEncoder(const data::Vocabulary& vocabulary, Side side, int max_length, std::string name,
              std::string language);

  /// Appends line number `number`. Throws data::InputError if it is beyond kMaxSentenceTokens.
  void add(std::string line, std::int64_t number, Lines& lines);
  /// Warns about the input as a whole: lines that were cut, and mostly unknown words.
  void finish() const;

 private:
  const data::Vocabulary& vocabulary_;
  bool source_;
  std::string_view flag_;  // The one that sets `max_length_`.
  std::size_t max_length_;
  std::string name_;
  std::string language_;
  data::PieceCache cache_;
  std::vector<std::int32_t> ids_;
  std::int64_t lines_cut_ = 0;
  std::int64_t tokens_ = 0;
  std::int64_t unknown_ = 0;
};

std::vector<std::span<const std::int32_t>> views_of(const data::Sentences& sentences);

/// Gives pieces a little more length, since one short word may take many.
SearchOptions suited_to(const data::Vocabulary& target, SearchOptions options);

/// `options.results` lines for each source, with subwords joined.
std::vector<std::string> translate_to_text(InferenceEngine& translator, const data::Sentences& sources,
                                           const SearchOptions& options,
                                           const data::Vocabulary& vocabulary,
                                           data::Subwords subwords, std::int64_t first_index = 0);

/// The content of a file with these lines.
std::string join_lines(std::span<const std::string> lines);

/// Such as "greedy search" or "beam search of width 10".
std::string describe(const SearchOptions& options);

}  // namespace baton::decode
