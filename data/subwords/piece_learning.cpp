#include "data/subwords/piece_learning.h"

#include <fmt/format.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>
#include <vector>

#include "data/base/core_limit.h"
#include "data/base/input_error.h"
#include "data/text/text.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

constexpr int kBytePieces = 256;
constexpr int kOtherIds = 4;  // <unk>, <s>, </s> and the sign for a space.
constexpr std::size_t kLongestWord = 2000;
constexpr std::size_t kLongestLine = 4096;
/// The commonest letters that make up this share of the text each have a piece of their own.
constexpr double kCoverage = 0.9995;
/// The order of its sums depends on this, so it is the same on every machine. A limit on
/// threads is kept by giving them fewer cores.
constexpr int kThreads = 16;

/// Lines of "text, tab, weight" that stand for a corpus, at a small part of its length.
///
/// The unigram trainer starts from substrings that are followed by different letters somewhere, and
/// ranks them without regard to weights. So a word is repeated in its line, the more the commoner.
class WeightedLines : public sentencepiece::SentenceIterator {
 public:
  explicit WeightedLines(const WordCounts& words) {
    for (const auto& [word, count] : words.counts()) {
      const auto room = static_cast<std::int64_t>(kLongestLine / (word.size() + 1));
      const std::int64_t repeats =
          std::min<std::int64_t>(std::llround(std::ceil(std::sqrt(count))), room);
      add(word, repeats, count / repeats);
      if (count % repeats != 0) add(word, 1, count % repeats);
    }
    std::ranges::sort(lines_);
  }

  bool done() const override { return at_ == lines_.size(); }
  void Next() override { ++at_; }
  const std::string& value() const override { return lines_[at_]; }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  void add(const std::string& word, std::int64_t repeats, std::int64_t weight) {
    std::string& line = lines_.emplace_back(word);
    while (--repeats > 0) line.append(" ").append(word);
    line += fmt::format("\t{}", weight);
  }

  std::vector<std::string> lines_;
  std::size_t at_ = 0;
};

struct Alphabet {
  int all = 0;
  int common = 0;  ///< Those within `kCoverage`.
};

Alphabet count_letters(const WordCounts& words) {
  std::unordered_map<char32_t, std::int64_t> letters;
  for (const auto& [word, count] : words.counts()) {
    for (const char32_t letter : to_code_points(word)) letters[letter] += count;
  }
  std::vector<std::int64_t> counts;
  double total = 0;
  for (const auto& entry : letters) total += static_cast<double>(counts.emplace_back(entry.second));
  std::ranges::sort(counts, std::greater<>());
  Alphabet alphabet{.all = static_cast<int>(counts.size())};
  for (double covered = 0; covered < kCoverage * total;) {
    covered += static_cast<double>(counts[alphabet.common++]);
  }
  return alphabet;
}

}  // namespace

void WordCounts::add(std::string_view line) {
  std::string word;
  for (auto token = take_token(line); !token.empty(); token = take_token(line)) {
    // A script without spaces has words as long as its lines.
    std::size_t size = std::min(token.size(), kLongestWord);
    while (size < token.size() && is_continuation(token[size])) --size;
    word = token.substr(0, size);
    disguise_word_starts(word);
    ++counts_[word];
  }
}

void WordCounts::add(const WordCounts& other) {
  for (const auto& [word, count] : other.counts_) counts_[word] += count;
}

std::shared_ptr<const PieceModel> learn_pieces(const WordCounts& words,
                                               const PieceOptions& options) {
  if (words.counts().empty()) throw InputError("there is no text to learn subwords from");
  const Alphabet alphabet = count_letters(words);
  const int ample = kBytePieces + 2 * alphabet.common + kOtherIds;
  const int size = options.may_grow ? std::max(options.size, ample) : options.size;
  if (size < alphabet.common + kOtherIds) {
    throw std::invalid_argument(fmt::format(
        "--sentencepiece_vocab_size={} cannot hold the letters of the corpus: it must be "
        "at least {}, and is better several times that",
        size, alphabet.common + kOtherIds));
  }
  const bool bytes_fit = size >= ample;
  const bool all_fit = 8 * alphabet.all <= size;
  std::unordered_map<std::string, std::string> arguments = {
      {"input_format", "tsv"},
      {"model_type", options.kind == PieceKind::kBpe ? "bpe" : "unigram"},
      {"vocab_size", std::to_string(size + (bytes_fit ? 0 : kBytePieces))},
      {"hard_vocab_limit", "false"},
      {"byte_fallback", "true"},
      {"character_coverage", fmt::format("{}", all_fit ? 1.0 : kCoverage)},
      {"normalization_rule_name", "identity"},
      {"split_by_unicode_script", options.tokenized ? "false" : "true"},
      {"num_threads", std::to_string(kThreads)},
      {"minloglevel", "2"},
  };
  if (options.single_digits) arguments.emplace("split_digits", "true");
  const CoreLimit limit(options.cores);
  WeightedLines lines(words);
  std::string bytes;
  const auto status = sentencepiece::SentencePieceTrainer::Train(arguments, &lines, &bytes);
  if (!status.ok()) {
    throw std::runtime_error(fmt::format("SentencePiece cannot learn {} pieces from the corpus: {}",
                                         size, status.message()));
  }
  return std::make_shared<const PieceModel>(std::move(bytes), "the model that was learnt");
}

}  // namespace baton::data
