#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/diacritics/restorer.h"
#include "include/baton/translator.h"
#include "src/decode/source_rules.h"
#include "src/decode/stand_ins.h"
#include "src/decode/text.h"
#include "src/document/glossary.h"
#include "src/document/placement.h"
#include "src/document/sentences.h"

namespace baton::decode {

/// Text as the model's tokens.
struct Encoding {
  std::string tokenized;  ///< As the corpus would have it.
  std::vector<std::int32_t> ids;
  std::size_t uncut = 0;  ///< How many ids there were before a length limit cut them.
};

/// One unit of translation: a sentence, or a line that is kept whole.
struct Sentence {
  std::string typed;
  bool after_space = false;           ///< In its line.
  std::vector<document::Span> spans;  ///< To be copied.
  std::vector<document::Span> terms;  ///< Of the glossary, with their targets.
  std::vector<document::Span> names;  ///< Of people and places, with their English spellings.
  std::string prefix;
  std::optional<std::int32_t> tag;
  bool is_scored = false;  ///< Against a given translation, so both are taken as they are.

  // Each is given up if a translation comes out without what it was for.
  bool uses_stand_ins = true;  ///< Or else the model reads nothing in place of an address.
  bool requires_terms = true;  ///< Or else terms are copied in, as addresses are.
  bool shows_names = true;     ///< Likewise.

  // Made from the above by `Preparer::encode`.
  std::vector<document::Hidden> hidden;
  Encoding source;
  std::vector<std::int32_t> tagged;  ///< The tag and `source.ids`, if there are both.
  bool in_capitals = false;          ///< And `source` is not.
  Requirements requirements;

  std::span<const std::int32_t> model_input() const { return tagged.empty() ? source.ids : tagged; }
};

struct Line {
  std::int64_t number = 0;          ///< From 1.
  std::uint64_t place = 0;          ///< Among the lines translated, which decides the samples.
  std::vector<Sentence> sentences;  ///< At least one.
  Encoding given;                   ///< A translation to score.
};

/// Turns lines into what the search takes. One thread may use it at a time.
class Preparer {
 public:
  /// Sources are cut to `max_length` tokens, unless that is zero.
  Preparer(TextCodec source, TextCodec target, const ModelInfo& model, int max_length,
           SourceRules rules);

  TextCodec& source() { return source_; }
  TextCodec& target() { return target_; }
  const TextCodec& source() const { return source_; }
  const TextCodec& target() const { return target_; }
  const SourceRules& rules() const { return rules_; }
  bool has_attention() const { return model_.has_attention; }

  /// Null if there are no terms. The last one is kept, since calls tend to repeat it.
  std::shared_ptr<const document::Glossary> glossary(const std::vector<Term>& terms);

  /// The sentences of a line, with their spans, yet to be encoded.
  std::vector<Sentence> divide(std::string_view line, std::string_view prefix,
                               const TranslateOptions& options);
  /// Once the sentence has its spans and terms.
  void find_names(Sentence& sentence) const;
  void encode(Sentence& sentence);

 private:
  std::vector<document::Span> spans_of(std::string_view line, std::string_view prefix) const;
  /// Adds to the requirements each term that the model can write. Returns the others.
  std::vector<document::Span> require_terms(Sentence& sentence);
  void restore_diacritics(Sentence& sentence, std::string& visible);
  void fold_capitals(Sentence& sentence, std::string& visible) const;
  void count_positions(Sentence& sentence, std::string_view visible);

  TextCodec source_;
  TextCodec target_;
  ModelInfo model_;
  std::size_t max_length_;
  SourceRules rules_;
  document::SentenceSplitter splitter_;
  std::optional<StandIns> stand_ins_;
  std::optional<data::DiacriticRestorer> restorer_;  // Read when a sentence first needs it.
  std::vector<Term> terms_;
  std::shared_ptr<const document::Glossary> glossary_;  // Of those.
};

}  // namespace baton::decode
