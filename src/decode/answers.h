#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "include/baton/translator.h"

// What `baton translate` says about each line, and the forms in which it is printed.

namespace baton::decode {

struct Answer : Result {
  std::int64_t line = 0;   ///< From 0.
  std::string tokenized;   ///< The first translation as the corpus would have it.
  std::int64_t words = 0;  ///< Of all the translations in that form.
};

/// Both are in the order of their flag's choices.
enum class OutputFormat : std::uint8_t { kText, kNbest, kJson };
enum class Alignments : std::uint8_t { kNone, kHard, kSoft };

struct Layout {
  OutputFormat format = OutputFormat::kText;
  Alignments alignments = Alignments::kNone;
  bool given_targets = false;  ///< The text format then shows the log-probability.
};

/// Whole lines: one for each translation, or in JSON for each answer.
std::string format_answers(std::span<const Answer> answers, const Layout& layout);

}  // namespace baton::decode
