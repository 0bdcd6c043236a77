#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "data/base/sentences.h"
#include "data/subwords/pieces.h"
#include "data/text/text.h"
#include "data/vocabulary/vocabulary.h"
#include "src/search/inference_engine.h"

// The text on either side of an InferenceEngine.

namespace baton::decode {

/// The longest sentence that is translated or scored, in tokens.
inline constexpr int kMaxSentenceTokens = 4096;

/// Throws data::InputError for a line beyond that limit. `flag` is the one that would cut it.
[[noreturn]] void refuse_long_line(std::string_view file, std::int64_t line, std::size_t tokens,
                                   std::string_view flag);

/// Whether there are ids, and none is that of the unknown word.
bool knows_all(std::span<const std::int32_t> ids);

/// Between the text of one language and the model's tokens. Only encoding changes it.
class TextCodec {
 public:
  /// With a `language`, text is ordinary text for a corpus that Moses has tokenised.
  TextCodec(const data::Vocabulary& vocabulary, std::string language, data::Subwords subwords);

  const data::Vocabulary& vocabulary() const { return vocabulary_; }
  bool tokenizes() const { return !language_.empty(); }

  /// The text as the corpus would have it.
  std::string tokenize(std::string text) const;
  std::vector<std::int32_t> encode(std::string tokenized);
  std::vector<std::int32_t> ids_of(std::string text) { return encode(tokenize(std::move(text))); }

  /// Tokens as the corpus would have them, with subwords joined.
  std::string join(const std::vector<std::string>& tokens) const;
  std::string detokenize(std::string tokenized) const;
  std::string spell(const std::vector<std::string>& tokens) const {
    return detokenize(join(tokens));
  }
  /// Whether these words spell no text.
  bool is_blank(std::span<const std::int32_t> words) const;

  /// `tokens`, which were made from `text`, each in the spelling that it has there.
  std::vector<std::string> as_typed(std::vector<std::string> tokens, std::string_view text) const;

 private:
  const data::Vocabulary& vocabulary_;
  std::string language_;
  data::Subwords subwords_;
  data::PieceCache cache_;
};

/// Gives pieces a little more length, since one short word may take many.
SearchOptions suited_to(const data::Vocabulary& target, SearchOptions options);

/// `options.results` lines for each source, with subwords joined.
std::vector<std::string> translate_to_text(InferenceEngine& translator,
                                           const data::Sentences& sources,
                                           const SearchOptions& options,
                                           const data::Vocabulary& vocabulary,
                                           data::Subwords subwords, std::int64_t first_index = 0);

/// The content of a file with these lines.
std::string join_lines(std::span<const std::string> lines);

/// Such as "greedy search" or "beam search of width 10".
std::string describe(const SearchOptions& options);

}  // namespace baton::decode
