#include "src/decode/spelling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "data/text/copies.h"
#include "data/vocabulary/capitals.h"
#include "src/document/characters.h"
#include "src/document/names.h"

namespace baton::decode {
namespace {

using document::Hidden;

int strongest(std::span<const float> weights) {
  return static_cast<int>(std::ranges::max_element(weights) - weights.begin());
}

/// Puts each span's text in place of a stand-in that is one token.
void name_stand_ins(std::span<const Hidden> spans, std::vector<std::string>& tokens) {
  for (const Hidden& hidden : spans) {
    if (hidden.stand_in.empty()) continue;
    std::ranges::replace(tokens, hidden.stand_in, hidden.span.text);
    const std::string start(data::kWordStart);
    std::ranges::replace(tokens, start + hidden.stand_in, start + hidden.span.text);
  }
}

std::vector<std::string> source_tokens_of(const TextCodec& codec, const Sentence& sentence) {
  std::vector<std::string> tokens = codec.vocabulary().split(sentence.source.tokenized);
  tokens.resize(sentence.source.ids.size());
  return tokens;
}

}  // namespace

Speller::Speller(const Preparer& preparer, const TranslateOptions& options,
                 const Sentence& sentence)
    : preparer_(preparer), options_(options), sentence_(sentence) {
  if (sentence.prefix.empty()) return;
  const TextCodec& target = preparer.target();
  prefix_tokens_ = target.vocabulary().split(target.tokenize(sentence.prefix));
}

void Speller::copy_unknown_words(std::span<const std::int32_t> words,
                                 std::span<const float> attention,
                                 std::vector<std::string>& tokens) {
  const std::size_t sources = sentence_.source.ids.size();
  for (std::size_t t = 0; t < words.size(); ++t) {
    if (words[t] != data::kUnknownId) continue;
    if (typed_tokens_.empty()) {
      const TextCodec& source = preparer_.source();
      typed_tokens_ = source.as_typed(source_tokens_of(source, sentence_), sentence_.typed);
    }
    tokens[t] = typed_tokens_[strongest(attention.subspan(t * sources, sources))];
  }
}

void Speller::add(const Hypothesis& hypothesis, std::span<const float> attention) {
  Translation translation;
  translation.score = hypothesis.score;
  translation.log_prob = hypothesis.log_prob;
  translation.cut = hypothesis.cut;
  // The beam was wider than the choice of sentences. The first must have the spans regardless.
  if (hypothesis.score == -INFINITY && !answer_.translations.empty()) {
    answer_.translations.push_back(std::move(translation));
    return;
  }
  std::vector<std::string>& tokens = translation.tokens;
  tokens = preparer_.target().vocabulary().tokens_of(hypothesis.words);
  if (options_.replace_unknown) copy_unknown_words(hypothesis.words, attention, tokens);
  if (tokens.size() < prefix_tokens_.size()) attention = {};  // There was nothing to search.
  tokens.resize(std::max(tokens.size(), prefix_tokens_.size()));
  std::ranges::copy(prefix_tokens_, tokens.begin());
  add(std::move(translation), attention);
}

void Speller::add(Translation translation, std::span<const float> attention) {
  const TextCodec& target = preparer_.target();
  std::string tokenized = target.join(translation.tokens);
  translation.text = target.detokenize(tokenized);
  // Joining pieces normalises them, the copied ones too.
  for (const std::string& typed : typed_tokens_) {
    std::string normal = typed;
    if (!target.vocabulary().pieces() || std::ranges::count(translation.tokens, typed) == 0)
      continue;
    if (data::normalize_nfc(normal)) data::replace_all(translation.text, normal, typed);
  }
  if (options_.alignments) {
    const std::size_t sources = sentence_.source.ids.size();
    translation.attention.assign(translation.tokens.size(), std::vector<float>(sources));
    for (std::size_t t = 0; t < translation.tokens.size() && !attention.empty(); ++t) {
      std::ranges::copy(attention.subspan(t * sources, sources), translation.attention[t].begin());
    }
  }
  const SourceRules& rules = preparer_.rules();
  if (sentence_.in_capitals) {
    translation.text = data::restore_capitals(translation.text, rules.target_language);
    tokenized = data::restore_capitals(tokenized, rules.target_language);
  }
  const std::size_t prefix_end = restore_prefix(translation);
  if (!sentence_.hidden.empty()) {
    restore_spans(translation, attention, prefix_end);
    tokenized = target.tokenizes() ? target.tokenize(translation.text) : translation.text;
  }
  if (rules.repairs_copies && !sentence_.is_scored && sentence_.prefix.empty()) {
    translation.text = data::repair_copies(sentence_.typed, std::move(translation.text));
    tokenized = data::repair_copies(sentence_.typed, std::move(tokenized));
  }
  for (const document::Span& term : sentence_.terms) {
    lost_term_ = lost_term_ || (sentence_.requires_terms &&
                                translation.text.find(term.text) == std::string::npos);
  }
  if (sentence_.shows_names && answer_.translations.empty()) {
    lost_name_ = std::ranges::any_of(sentence_.names, [&](const document::Span& name) {
      return !document::has_name(translation.text, name.text);
    });
  }
  for (const std::vector<float>& weights : translation.attention) {
    if (!weights.empty()) translation.alignment.push_back(strongest(weights));
  }
  if (!tokenized.empty()) answer_.words += 1 + std::ranges::count(tokenized, ' ');
  if (answer_.translations.empty()) answer_.tokenized = std::move(tokenized);
  answer_.translations.push_back(std::move(translation));
}

std::size_t Speller::restore_prefix(Translation& translation) const {
  if (sentence_.prefix.empty()) return 0;
  const std::string spelt = preparer_.target().spell(prefix_tokens_);
  translation.text.replace(0, document::offset_after(translation.text, spelt), sentence_.prefix);
  std::size_t end = sentence_.prefix.size();
  while (document::is_inside_word(translation.text, end)) {
    end = document::next_offset(translation.text, end);
  }
  return end;
}

void Speller::restore_spans(Translation& translation, std::span<const float> attention,
                            std::size_t prefix_end) {
  const std::vector<Hidden>& spans = sentence_.hidden;
  if (std::ranges::any_of(spans, [&](const Hidden& hidden) {
        return !hidden.stand_in.empty() &&
               document::find_stand_in(translation.text, hidden.stand_in) == std::string::npos;
      })) {
    lost_stand_in_ = true;
    return;
  }
  std::vector<std::string>& tokens = translation.tokens;
  std::vector<int> positions =
      document::target_positions(spans, attention, static_cast<int>(sentence_.source.ids.size()),
                                 static_cast<int>(tokens.size()));
  std::vector<std::size_t> offsets(spans.size());
  for (std::size_t i = 0; i < spans.size(); ++i) {
    if (!spans[i].stand_in.empty()) continue;
    positions[i] = std::max(positions[i], static_cast<int>(prefix_tokens_.size()));
    const std::string start =
        preparer_.target().spell({tokens.begin(), tokens.begin() + positions[i]});
    offsets[i] = positions[i] == std::ssize(tokens)
                     ? translation.text.size()
                     : std::max(prefix_end, document::offset_after(translation.text, start));
  }
  translation.text = document::restore(translation.text, sentence_.typed, spans, offsets);

  name_stand_ins(spans, tokens);
  std::size_t sources = sentence_.source.ids.size();
  for (std::size_t i = spans.size(); i-- > 0;) {
    if (!spans[i].stand_in.empty()) continue;
    tokens.insert(tokens.begin() + positions[i], spans[i].span.text);
    if (!options_.alignments) continue;
    auto& rows = translation.attention;
    for (std::vector<float>& row : rows) row.insert(row.begin() + spans[i].position, 0);
    rows.emplace(rows.begin() + positions[i], ++sources)->at(spans[i].position) = 1;
  }
}

Answer Speller::take() {
  if (options_.source_tokens || options_.alignments) {
    std::vector<std::string>& tokens = answer_.source_tokens;
    tokens = source_tokens_of(preparer_.source(), sentence_);
    name_stand_ins(sentence_.hidden, tokens);
    int inserted = 0;
    for (const Hidden& hidden : sentence_.hidden) {
      if (!hidden.stand_in.empty()) continue;
      tokens.insert(tokens.begin() + hidden.position + inserted++, hidden.span.text);
    }
  }
  return std::move(answer_);
}

}  // namespace baton::decode
