#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/diacritics/trigram_model.h"

// Puts back the diacritics of text that was typed without them: "toi dang hoc" becomes "tôi đang
// học". `language` is a code such as "vi", whose rules for case apply.

namespace baton::data {

/// The ARPA file of a model of these lines, in lower case. Empty if they have no diacritics.
std::string learn_diacritics(std::span<const std::string> lines, const std::string& language);

/// Whether `text` has letters, and all of them are plain ASCII.
bool lacks_diacritics(std::string_view text);

class DiacriticRestorer {
 public:
  DiacriticRestorer(TrigramModel model, std::string language);

  /// The likeliest sentence that looks like `sentence` without its diacritics. Each letter keeps
  /// its case and its place among the code points. Words that the model lacks stay as they are.
  std::string restore(std::string_view sentence) const;

 private:
  using Word = TrigramModel::Word;

  std::vector<Word> likeliest_words(std::span<const std::string_view> typed) const;

  TrigramModel model_;
  std::string language_;
  std::unordered_map<std::string, std::vector<Word>> spellings_;  // By their plain letters.
};

}  // namespace baton::data
