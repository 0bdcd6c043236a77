#include "src/decode/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

#include "data/text/moses.h"
#include "src/document/characters.h"
#include "src/search/retries.h"

namespace baton::decode {

void refuse_long_line(std::string_view file, std::int64_t line, std::size_t tokens,
                      std::string_view flag) {
  throw data::InputError(
      file, line,
      fmt::format(
          "it has {} tokens, and the limit is {}: split it into sentences, or cut it with {}",
          tokens, kMaxSentenceTokens, flag));
}

bool knows_all(std::span<const std::int32_t> ids) {
  return !ids.empty() && std::ranges::count(ids, data::kUnknownId) == 0;
}

TextCodec::TextCodec(const data::Vocabulary& vocabulary, std::string language,
                     data::Subwords subwords)
    : vocabulary_(vocabulary), language_(std::move(language)), subwords_(subwords) {}

std::string TextCodec::tokenize(std::string text) const {
  data::normalize_nfc(text);
  return tokenizes() ? data::moses_tokenize(text, language_) : std::move(text);
}

std::vector<std::int32_t> TextCodec::encode(std::string tokenized) {
  std::vector<std::int32_t> ids;
  ids.reserve(tokenized.size() / 3);
  vocabulary_.encode(tokenized, ids, &cache_);
  return ids;
}

std::string TextCodec::join(const std::vector<std::string>& tokens) const {
  return data::join_subwords(vocabulary_.join(tokens), subwords_);
}

std::string TextCodec::detokenize(std::string tokenized) const {
  return tokenizes() ? data::moses_detokenize(tokenized, language_) : std::move(tokenized);
}

bool TextCodec::is_blank(std::span<const std::int32_t> words) const {
  constexpr std::size_t kSurelyText = 4;
  return words.size() < kSurelyText && join(vocabulary_.tokens_of(words)).empty();
}

// Normalising goes one way only. So each word, and each part of it between punctuation, is
// normalised to see which token it gives.
std::vector<std::string> TextCodec::as_typed(std::vector<std::string> tokens,
                                             std::string_view text) const {
  constexpr std::size_t kMostParts = 8;
  const auto key_of = [](const std::vector<std::string>& parts) {
    std::string key;
    for (const std::string& part : parts) key += part;
    data::replace_all(key, data::kWordStart, "");
    return key;
  };
  std::unordered_map<std::string, std::deque<std::string_view>> spellings;
  const auto add = [&](std::string_view typed) {
    if (document::trimmed(typed) != typed) return;
    spellings[key_of(vocabulary_.split(tokenize(std::string(typed))))].push_back(typed);
  };
  for (const std::string_view word : data::split_tokens(text)) {
    std::vector<std::size_t> cuts;
    for (std::size_t at = 0; at < word.size(); at = document::next_offset(word, at)) {
      if (!document::is_inside_word(word, at)) cuts.push_back(at);
    }
    cuts.push_back(word.size());
    if (cuts.size() > kMostParts + 1) add(word);
    for (std::size_t first = 0; first < cuts.size(); ++first) {
      for (std::size_t last = first + 1; last < cuts.size() && last <= first + kMostParts; ++last) {
        add(word.substr(cuts[first], cuts[last] - cuts[first]));
      }
    }
  }
  for (std::string& token : tokens) {
    std::deque<std::string_view>& typed = spellings[key_of({token})];
    if (typed.empty()) continue;
    const std::string_view start = token.starts_with(data::kWordStart) ? data::kWordStart : "";
    token = std::string(start).append(tokenizes() ? data::moses_escape(typed.front())
                                                  : std::string(typed.front()));
    typed.pop_front();
  }
  return tokens;
}

SearchOptions suited_to(const data::Vocabulary& target, SearchOptions options) {
  constexpr int kExtraPieces = 10;
  if (target.pieces()) options.extra_length = kExtraPieces;
  return options;
}

std::vector<std::string> translate_to_text(InferenceEngine& translator,
                                           const data::Sentences& sources,
                                           const SearchOptions& options,
                                           const data::Vocabulary& vocabulary,
                                           data::Subwords subwords, std::int64_t first_index) {
  const TextCodec target(vocabulary, "", subwords);
  std::vector<Source> indexed(sources.size());
  for (std::size_t i = 0; i < sources.size(); ++i) indexed[i] = {sources[i], first_index + i};
  std::vector<std::string> lines;
  for (const auto& hypotheses :
       translate_with_retries(translator, indexed, suited_to(vocabulary, options),
                              [&](auto words) { return target.is_blank(words); })) {
    for (const Hypothesis& hypothesis : hypotheses) {
      lines.push_back(target.join(vocabulary.tokens_of(hypothesis.words)));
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
