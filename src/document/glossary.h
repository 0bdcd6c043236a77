#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/base/notes.h"
#include "include/baton/translator.h"
#include "src/document/spans.h"
#include "src/document/words.h"

namespace baton::document {

/// Finds the source terms of a glossary in text. They match whole words, whatever their spacing and
/// normal form. A term in small letters also matches capitals, and any other only itself.
class Glossary {
 public:
  /// Throws std::invalid_argument for an empty side, one that is not a line of text, or a source
  /// with two targets.
  explicit Glossary(std::span<const Term> terms);

  /// The terms that lie outside `taken`, each with its target as its text. They do not overlap: the
  /// earlier and then the longer wins.
  std::vector<Span> find(std::span<const Word> words, std::span<const Span> taken) const;
  std::vector<Span> find(std::string_view text, std::span<const Span> taken) const {
    return find(words_of(text), taken);
  }

 private:
  std::unordered_map<std::string, std::string> targets_;
  std::size_t longest_ = 0;  // In words.
};

/// Reads a table in any form that a corpus may have. `columns` is the value of --glossary_columns,
/// and `notes` gets what is skipped or guessed.
std::vector<Term> read_glossary(const std::filesystem::path& path,
                                const std::string& source_language,
                                const std::string& target_language,
                                const std::vector<std::string>& columns, data::Notes& notes);

}  // namespace baton::document
