#pragma once

#include <span>
#include <string>
#include <vector>

#include "src/decode/answers.h"
#include "src/decode/preparer.h"

namespace baton::decode {

/// Turns the hypotheses of one sentence into its answer: their text, with the prefix, copied words
/// and spans in it. Spans are listed among the tokens too, so that alignments count them.
class Speller {
 public:
  Speller(const Preparer& preparer, const TranslateOptions& options, const Sentence& sentence);

  /// `attention` is that of a Judgement, or empty if it is not needed or the model has none.
  void add(const Hypothesis& hypothesis, std::span<const float> attention);
  /// The same for a translation that has its tokens and scores.
  void add(Translation translation, std::span<const float> attention);

  /// After any of these, the answer is of no use. None comes of a sentence that has given it up.
  bool lost_stand_in() const { return lost_stand_in_; }
  bool lost_term() const { return lost_term_; }
  bool lost_name() const { return lost_name_; }
  Answer take();

 private:
  void copy_unknown_words(std::span<const std::int32_t> words, std::span<const float> attention,
                          std::vector<std::string>& tokens);
  /// Returns where the prefix ends, with the rest of its last word. No span may come before that.
  std::size_t restore_prefix(Translation& translation) const;
  void restore_spans(Translation& translation, std::span<const float> attention,
                     std::size_t prefix_end);

  const Preparer& preparer_;
  const TranslateOptions& options_;
  const Sentence& sentence_;
  std::vector<std::string> prefix_tokens_;
  std::vector<std::string> typed_tokens_;  // Of the source, once a word has been copied.
  Answer answer_;
  bool lost_stand_in_ = false;
  bool lost_term_ = false;
  bool lost_name_ = false;
};

}  // namespace baton::decode
