#include "src/decode/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "data/text/moses.h"
#include "src/base/console.h"

namespace baton::decode {

void refuse_long_line(std::string_view file, std::int64_t line, std::size_t tokens,
                      std::string_view flag) {
  throw data::InputError(
      file, line,
      fmt::format(
          "it has {} tokens, and the limit is {}: split it into sentences, or cut it with {}",
          tokens, kMaxSentenceTokens, flag));
}

LineEncoder::LineEncoder(const data::Vocabulary& vocabulary, Side side, int max_length,
                         std::string name, std::string language)
    : vocabulary_(vocabulary),
      source_(side == Side::kSource),
      flag_(source_ ? "--src_max_len_infer" : "--tgt_max_len_infer"),
      max_length_(max_length),
      name_(std::move(name)),
      language_(std::move(language)) {}

void LineEncoder::add(std::string line, std::int64_t number, Lines& lines) {
  // Cutting a line into pieces takes far more memory than the line. A piece has up to 16 letters.
  constexpr std::size_t kMaxBytesForPieces = std::size_t{64} * kMaxSentenceTokens;
  if (vocabulary_.pieces() && max_length_ == 0 && line.size() > kMaxBytesForPieces) {
    throw data::InputError(
        name_, number,
        fmt::format(
            "it has {} bytes, and the limit is {}: split it into sentences, or cut it with {}",
            line.size(), kMaxBytesForPieces, flag_));
  }
  data::normalize_nfc(line);
  std::string tokenized = language_.empty() ? line : data::moses_tokenize(line, language_);
  line = tokenized;
  vocabulary_.encode(line, ids_, &cache_);
  if (max_length_ > 0 && ids_.size() > max_length_) {
    if (lines_cut_++ == 0) {
      report::warn(fmt::format("{}, line {}: {} tokens are cut to {}={}", name_, number,
                               ids_.size(), flag_, max_length_));
    }
    ids_.resize(max_length_);
  }
  if (ids_.size() > kMaxSentenceTokens) refuse_long_line(name_, number, ids_.size(), flag_);
  tokens_ += static_cast<std::int64_t>(ids_.size());
  unknown_ += std::ranges::count(ids_, data::kUnknownId);
  lines.ids.push_back(ids_);
  lines.tokenized.push_back(std::move(tokenized));
  lines.numbers.push_back(number);
}

void LineEncoder::finish() const {
  constexpr std::int64_t kEnoughToJudge = 20;
  if (lines_cut_ > 1) {
    report::warn(
        fmt::format("{}: {} lines were cut to {}={}", name_, lines_cut_, flag_, max_length_));
  }
  if (tokens_ >= kEnoughToJudge && 2 * unknown_ > tokens_) {
    report::warn(fmt::format(
        "{}% of {} is unknown to the model: is it in the {} language, and tokenised as the "
        "training data was?",
        100 * unknown_ / tokens_, name_, source_ ? "source" : "target"));
  }
}

std::vector<std::span<const std::int32_t>> views_of(const data::Sentences& sentences) {
  std::vector<std::span<const std::int32_t>> views(sentences.size());
  for (std::size_t i = 0; i < views.size(); ++i) views[i] = sentences[i];
  return views;
}

SearchOptions suited_to(const data::Vocabulary& target, SearchOptions options) {
  constexpr int kExtraPieces = 10;
  if (target.pieces()) options.extra_length = kExtraPieces;
  return options;
}

std::vector<std::string> translate_to_text(InferenceEngine& translator, const data::Sentences& sources,
                                           const SearchOptions& options,
                                           const data::Vocabulary& vocabulary,
                                           data::Subwords subwords, std::int64_t first_index) {
  std::vector<std::string> lines;
  for (const auto& hypotheses :
       translator.translate(views_of(sources), suited_to(vocabulary, options), first_index)) {
    for (const Hypothesis& hypothesis : hypotheses) {
      lines.push_back(data::join_subwords(vocabulary.decode(hypothesis.words), subwords));
    }
  }
  return lines;
}

std::string join_lines(std::span<const std::string> lines) {
  std::string text;
  for (const std::string& line : lines) text.append(line).push_back('\n');
  return text;
}

std::string describe(const SearchOptions& options) {
  if (options.temperature > 0) {
    return fmt::format("sampling at temperature {}", options.temperature);
  }
  if (options.beam_width > 1) return fmt::format("beam search of width {}", options.beam_width);
  return "greedy search";
}

}  // namespace baton::decode
