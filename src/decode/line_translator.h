#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/decode/answers.h"
#include "src/decode/preparer.h"

namespace baton::decode {

/// The `log_prob` of a translation that was cut takes another pass, to add the sentence's end.
enum class Scores : std::uint8_t { kUnused, kNeeded };

/// Takes the sentences of prepared lines through the engine together, and joins their answers.
class LineTranslator {
 public:
  /// Up to `threads` turn the hypotheses into text.
  LineTranslator(InferenceEngine& engine, Preparer& preparer, const TranslateOptions& options,
                 const SearchOptions& search, int threads = 1)
      : engine_(engine),
        preparer_(preparer),
        options_(options),
        search_(search),
        threads_(threads) {}

  /// A sentence whose translation loses a span or a term is encoded anew, and translated again.
  std::vector<Answer> translate(std::span<Line> lines, Scores scores);
  std::vector<Answer> score(std::span<const Line> lines);

 private:
  struct Job {
    Sentence* sentence;
    std::uint64_t index;  // Decides the samples.
    Answer* answer;
  };

  /// For each job, a judgement of each hypothesis. It is empty where none is needed.
  using Judgements = std::vector<std::vector<Judgement>>;

  /// Returns the jobs that must be done again.
  std::vector<Job> attempt(std::span<const Job> jobs, Scores scores);
  Judgements judge(std::span<const Job> jobs, std::span<const std::vector<Hypothesis>> found,
                   Scores scores);
  /// Writes the job's answer, or else makes its sentence give up what was lost, and returns false.
  bool spell(const Job& job, std::span<Hypothesis> found, std::span<const Judgement> judged) const;
  bool needs_attention(const Sentence& sentence, const Hypothesis& hypothesis) const;

  InferenceEngine& engine_;
  Preparer& preparer_;
  const TranslateOptions& options_;
  const SearchOptions& search_;
  int threads_;
};

}  // namespace baton::decode
