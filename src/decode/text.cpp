#include "src/decode/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "src/report/console.h"

namespace baton::decode {

void refuse_long_line(std::string_view file, std::int64_t line, std::size_t tokens,
                      std::string_view flag) {
  throw data::InputError(
      file, line,
      fmt::format(
          "it has {} tokens, and the limit is {}: split it into sentences, or cut it with {}",
          tokens, kMaxSentenceTokens, flag));
}

SourceEncoder::SourceEncoder(const data::Vocabulary& vocabulary, int max_length, std::string name)
    : vocabulary_(vocabulary), max_length_(max_length), name_(std::move(name)) {}

void SourceEncoder::add(std::string line, std::int64_t number, data::Sentences& sources) {
  vocabulary_.encode(line, ids_);
  if (max_length_ > 0 && ids_.size() > max_length_) {
    if (lines_cut_++ == 0) {
      report::warn(fmt::format("{}, line {}: {} tokens are cut to --src_max_len_infer={}", name_,
                               number, ids_.size(), max_length_));
    }
    ids_.resize(max_length_);
  }
  if (ids_.size() > kMaxSentenceTokens) {
    refuse_long_line(name_, number, ids_.size(), "--src_max_len_infer");
  }
  tokens_ += static_cast<std::int64_t>(ids_.size());
  unknown_ += std::ranges::count(ids_, data::kUnknownId);
  sources.push_back(ids_);
}

void SourceEncoder::finish() const {
  constexpr std::int64_t kEnoughToJudge = 20;
  if (lines_cut_ > 1) {
    report::warn(fmt::format("{}: {} lines were cut to --src_max_len_infer={}", name_, lines_cut_,
                             max_length_));
  }
  if (tokens_ >= kEnoughToJudge && 2 * unknown_ > tokens_) {
    report::warn(fmt::format(
        "{}% of {} is unknown to the model: is it in the source language, and tokenised as the "
        "training data was?",
        100 * unknown_ / tokens_, name_));
  }
}

std::vector<std::string> translate_to_text(Translator& translator, const data::Sentences& sources,
                                           const SearchOptions& options,
                                           const data::Vocabulary& vocabulary,
                                           data::Subwords subwords, std::int64_t first_index) {
  std::vector<std::span<const std::int32_t>> views(sources.size());
  for (std::size_t i = 0; i < views.size(); ++i) views[i] = sources[i];
  std::vector<std::string> lines;
  for (const auto& hypotheses : translator.translate(views, options, first_index)) {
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
  if (options.temperature > 0)
    return fmt::format("sampling at temperature {}", options.temperature);
  if (options.beam_width > 1) return fmt::format("beam search of width {}", options.beam_width);
  return "greedy search";
}

}  // namespace baton::decode
