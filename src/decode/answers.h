#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

// What `baton translate` says about each line, and the forms in which it is printed.

namespace baton::decode {

struct Translation {
  std::string text;
  std::string tokenized;            ///< As the corpus would have it, with subwords joined.
  std::vector<std::string> tokens;  ///< The model's words or pieces.
  double score = 0;
  double log_prob = 0;
  std::vector<float> attention;  ///< [tokens + 1, source tokens], if it was needed.
};

struct Answer {
  std::int64_t line = 0;                   ///< From 0.
  std::vector<std::string> source_tokens;  ///< If they were needed.
  std::vector<Translation> translations;

  /// The attention of one token of a translation, and the source token that has most of it.
  std::span<const float> attention(const Translation& translation, std::size_t token) const;
  std::size_t aligned_with(const Translation& translation, std::size_t token) const;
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
