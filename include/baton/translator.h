#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

// Baton's only public header. It needs C++11.

namespace baton {

/// What the command line would write to standard error.
struct Message {
  enum class Level : std::uint8_t { kInfo, kNotice, kWarning };
  Level level;
  std::string text;
};

using MessageHandler = std::function<void(const Message&)>;

/// An entry of a glossary: a sentence that has `source` gets a translation that has `target`.
struct Term {
  std::string source;
  std::string target;
};

/// How to translate. Start from `Translator::options`, which has the model's own settings.
/// Lengths count the model's tokens.
struct TranslateOptions {
  int beam_width = 1;  ///< One is greedy search. It is raised to `results` if that is more.
  int results = 1;     ///< Translations of each line: the best of the beam, or samples.
  double length_penalty = 0;
  double coverage_penalty = 0;

  double temperature = 0;  ///< Above zero, words are sampled, and the beam width is not used.
  std::uint64_t seed = 0;  ///< A sample depends on this and on its line's place in the call.
  int top_k = 0;           ///< Samples come from this many of the likeliest words. Zero is all.
  double top_p = 1;        ///< And from the fewest whose probabilities add up to this.

  int min_length = 0;
  int max_length = 0;            ///< Zero lets the length of the source decide.
  int no_repeat_ngram_size = 0;  ///< No run of this many tokens occurs twice. Zero allows any.
  bool retry_cut = true;     ///< Without `max_length`, a cut translation is tried with more room.
  bool allow_empty = false;  ///< Whether a source with text may get an empty translation.
  std::vector<Term> glossary;
  std::vector<std::string> prefixes;  ///< None, or for each line how its translation must start.

  /// For a model of ordinary text. A line stays whole if it has a prefix, several `results` or
  /// `alignments`.
  bool split_sentences = true;
  bool protect_spans = true;  ///< Addresses, tags, format slots and emoji are copied.
  bool replace_unknown = false;
  bool source_tokens = false;  ///< Fills `Result::source_tokens`.
  bool alignments = false;     ///< Fills those, and each `alignment` and `attention`.
};

/// For a line of several sentences, the tokens are joined and the scores are added.
struct Translation {
  std::string text;
  std::vector<std::string> tokens;  ///< The model's words or pieces.
  double score = 0;                 ///< What the search ranked it by, after the penalties.
  double log_prob = 0;              ///< In nats, with the end of the sentence.
  bool cut = false;                 ///< It reached the length limit before the model ended it.
  std::vector<int> alignment;       ///< For each token, the source token that it attends to most.
  std::vector<std::vector<float>> attention;  ///< For each token, its weights over the source.
};

struct Result {
  std::vector<std::string> source_tokens;
  std::vector<Translation> translations;  ///< The best first, unless they are samples.
};

/// Both are optional, and are called on the calling thread alone.
struct Hooks {
  MessageHandler on_message;  ///< Without it, messages go to standard error.
  /// Called before the work starts, and then about 20 times a second. If it throws, the call is
  /// abandoned and the exception passes to the caller.
  std::function<void()> poll;
};

struct ModelInfo {
  std::string source_language;  ///< As in training's --src, such as "vi".
  std::string target_language;
  std::string device;          ///< With the precision, in words.
  bool ordinary_text = false;  ///< It reads text as people write it, and not tokens.
  bool has_attention = false;  ///< Alignments and `replace_unknown` need it.
};

/// A line that is not text, or is past a limit. The translator is unharmed.
class BadLine : public std::runtime_error {
 public:
  BadLine(const std::string& message, std::size_t index)
      : std::runtime_error(message), index_(index) {}
  /// The line's place in the call, from 0.
  std::size_t index() const { return index_; }

 private:
  std::size_t index_;
};

/// A trained model on a device. It translates exactly as `baton translate` does.
///
/// Any threads may use it at once. Calls that wait together with equal options are translated in
/// one batch, and a long call lets others in between its parts. No call fails for another's sake.
///
/// A wrong flag or option is a std::invalid_argument. Any other failure is some other
/// std::exception.
class Translator {
 public:
  /// Loads a model folder. `flags` are those of `baton translate`, such as "--beam_width=5" or
  /// "--device=cpu", apart from those that name its input or shape its output.
  explicit Translator(const std::string& model, const std::vector<std::string>& flags = {});
  /// The same, with the messages of loading handed to `on_message` on the calling thread.
  Translator(const std::string& model, const std::vector<std::string>& flags,
             const MessageHandler& on_message);
  ~Translator();
  /// What has been moved from can only be assigned to or destroyed.
  Translator(Translator&& other) noexcept;
  Translator& operator=(Translator&& other) noexcept;

  const ModelInfo& info() const;
  /// The model's decoding settings, with the flags on top.
  const TranslateOptions& options() const;

  /// One translation for each line, in order, by `options()`. A line is UTF-8 without its end.
  /// Many at once are faster than one at a time.
  std::vector<std::string> translate(const std::vector<std::string>& lines);
  /// A result for each line, with `options.results` translations.
  std::vector<Result> translate(const std::vector<std::string>& lines,
                                const TranslateOptions& options, const Hooks& hooks = Hooks());
  /// No search: each result has its line of `targets`, with the model's scores for it. Of the
  /// options, only `length_penalty`, `source_tokens` and `alignments` count.
  std::vector<Result> score(const std::vector<std::string>& lines,
                            const std::vector<std::string>& targets,
                            const TranslateOptions& options, const Hooks& hooks = Hooks());

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace baton
