#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "src/document/spans.h"

namespace baton::document {

/// Finds sentences by ICU's rules, and does not end one at a known abbreviation. It loads the rules
/// when they are first needed. One thread may use it at a time.
class SentenceSplitter {
 public:
  /// `language` is a code such as "en". An unknown one gets the general rules.
  explicit SentenceSplitter(std::string language);
  ~SentenceSplitter();
  SentenceSplitter(const SentenceSplitter&) = delete;
  SentenceSplitter& operator=(const SentenceSplitter&) = delete;

  /// Whether a sentence may end in `line` with no punctuation, which `scan` does not look for.
  bool may_lack_a_stop(std::string_view line) const;

  /// Where each sentence ends, with the white space and markup after it. No end is inside a span,
  /// and the last is the end of the line.
  std::vector<std::size_t> ends(std::string_view line, std::span<const Span> spans);

 private:
  struct Rules;

  std::string language_;
  bool vietnamese_;
  std::unique_ptr<Rules> rules_;
};

}  // namespace baton::document
