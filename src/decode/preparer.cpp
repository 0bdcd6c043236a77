#include "src/decode/preparer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "data/text/letters.h"
#include "data/vocabulary/capitals.h"
#include "src/document/characters.h"
#include "src/document/names.h"
#include "src/document/scan.h"

namespace baton::decode {
namespace {

using document::Hidden;
using document::Span;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::vector<Span> merged(std::span<const Span> some, std::span<const Span> others) {
  std::vector<Span> all;
  std::ranges::merge(some, others, std::back_inserter(all), {}, &Span::begin, &Span::begin);
  return all;
}

/// A model makes a sentence up for "***", or for the "2." between two items. A line of nothing but
/// numbers is still its business, since it may have been trained to spell them.
void copy_if_wordless(Sentence& sentence, bool line_has_letter) {
  const std::string& text = sentence.typed;
  if (!sentence.spans.empty() || data::has_letter(text)) return;
  if (data::has_digit(text) && !line_has_letter) return;
  sentence.spans.push_back({0, text.size(), Span::Kind::kMarkup, text});
}

void keep_capitals_of_names(Sentence& sentence) {
  for (Hidden& hidden : sentence.hidden) {
    Span& span = hidden.span;
    if (span.referent == document::Referent::kNone) continue;
    if (data::has_small_letter(sentence.typed.substr(span.begin, span.end - span.begin))) continue;
    span.text = data::to_upper(span.text, "en");
  }
}

/// The sentence with each span's text in its place, as one span.
Hidden as_one_span(std::string_view sentence, std::span<const Hidden> spans) {
  Span whole{0, sentence.size(), Span::Kind::kMarkup, {}};
  std::size_t done = 0;
  for (const Hidden& hidden : spans) {
    whole.text.append(sentence.substr(done, hidden.span.begin - done)).append(hidden.span.text);
    done = hidden.span.end;
  }
  whole.text += sentence.substr(done);
  return {.span = std::move(whole)};
}

}  // namespace

Preparer::Preparer(TextCodec source, TextCodec target, const ModelInfo& model, int max_length,
                   SourceRules rules)
    : source_(std::move(source)),
      target_(std::move(target)),
      model_(model),
      max_length_(max_length),
      rules_(std::move(rules)),
      splitter_(model.source_language) {}

std::shared_ptr<const document::Glossary> Preparer::glossary(const std::vector<Term>& terms) {
  if (terms.empty()) return nullptr;
  const auto same = [](const Term& a, const Term& b) {
    return a.source == b.source && a.target == b.target;
  };
  if (!std::ranges::equal(terms, terms_, same)) {
    glossary_ = std::make_shared<const document::Glossary>(terms);
    terms_ = terms;
  }
  return glossary_;
}

std::vector<Span> Preparer::spans_of(std::string_view line, std::string_view prefix) const {
  std::vector<Span> spans = document::find_spans(line);
  std::erase_if(spans, [&](const Span& span) {
    // A tag that only the source vocabulary has is an instruction that the model was trained on.
    const bool for_the_model =
        span.text == data::kUnknownToken ||
        (span.text.starts_with('<') && source_.vocabulary().find(span.text) &&
         !target_.vocabulary().find(span.text));
    return for_the_model || contains(prefix, span.text);
  });
  document::merge_neighbours(line, spans);
  return spans;
}

std::vector<Sentence> Preparer::divide(std::string_view line, std::string_view prefix,
                                       const TranslateOptions& options) {
  prefix = document::trimmed(prefix);
  const bool splits = options.split_sentences && model_.ordinary_text && options.results == 1 &&
                      !options.alignments && prefix.empty();
  const document::Signs signs =
      splits || options.protect_spans ? document::scan(line) : document::Signs{};
  const bool several = splits && (signs.sentences || splitter_.may_lack_a_stop(line));
  std::vector<Span> spans;
  if (signs.spans && options.protect_spans) spans = spans_of(line, prefix);
  const bool keeps_layout = options.protect_spans && model_.ordinary_text && prefix.empty();
  const bool line_has_letter = keeps_layout && data::has_letter(line);
  if (line_has_letter) {
    if (auto marker = document::find_list_marker(line))
      spans.insert(spans.begin(), std::move(*marker));
  }
  const bool has_blocks = std::ranges::count(spans, Span::Kind::kBlock, &Span::kind) > 0;
  if (spans.empty() && !several && (!keeps_layout || data::has_letter_or_digit(line))) {
    std::vector<Sentence> whole(1);
    whole[0].typed = line;
    whole[0].prefix = prefix;
    return whole;
  }

  std::vector<Sentence> sentences;
  auto span = spans.begin();
  std::size_t begin = 0;
  for (const std::size_t end :
       several || (splits && has_blocks) ? splitter_.ends(line, spans) : std::vector{line.size()}) {
    const std::string_view text = document::trimmed(line.substr(begin, end - begin));
    begin = end;
    if (text.empty()) continue;
    const auto start = static_cast<std::size_t>(text.data() - line.data());
    Sentence& sentence = sentences.emplace_back();
    sentence.typed = text;
    sentence.after_space = document::is_space(document::character_before(line, start));
    sentence.prefix = prefix;
    for (; span != spans.end() && span->begin < end; ++span) {
      sentence.spans.push_back(
          {span->begin - start, span->end - start, span->kind, std::move(span->text)});
    }
    if (keeps_layout) copy_if_wordless(sentence, line_has_letter);
  }
  if (sentences.empty()) sentences.emplace_back();
  return sentences;
}

std::vector<Span> Preparer::require_terms(Sentence& sentence) {
  std::vector<Span> others;
  auto& required = sentence.requirements.terms;
  for (const Span& term : sentence.terms) {
    if (contains(sentence.prefix, term.text)) continue;
    std::vector<std::int32_t> ids = target_.ids_of(term.text);
    if (std::ranges::count(required, ids) > 0) continue;
    if (sentence.requires_terms && knows_all(ids) &&
        sentence.requirements.term_words() + std::ssize(ids) <= kMaxTermWords &&
        target_.spell(target_.vocabulary().tokens_of(ids)) == term.text) {
      required.push_back(std::move(ids));
    } else {
      others.push_back(term);
    }
  }
  return others;
}

void Preparer::find_names(Sentence& sentence) const {
  if (!rules_.repairs_names || sentence.is_scored || !sentence.prefix.empty()) return;
  sentence.names = document::find_names(sentence.typed, merged(sentence.spans, sentence.terms));
}

void Preparer::restore_diacritics(Sentence& sentence, std::string& visible) {
  if (rules_.trigrams.empty() || sentence.is_scored || !data::lacks_diacritics(visible)) return;
  if (!restorer_) {
    data::LineReader arpa(rules_.trigrams);
    restorer_.emplace(data::TrigramModel(arpa), rules_.source_language);
  }
  std::string restored = restorer_->restore(visible);
  // Each span stays behind as many characters as before.
  std::size_t from = 0;
  std::size_t to = 0;
  for (Hidden& hidden : sentence.hidden) {
    for (; from < hidden.offset; from = document::next_offset(visible, from)) {
      to = document::next_offset(restored, to);
    }
    hidden.offset = to;
  }
  visible = std::move(restored);
}

void Preparer::fold_capitals(Sentence& sentence, std::string& visible) const {
  sentence.in_capitals = false;
  if (!rules_.folds_capitals || sentence.is_scored) return;
  const std::optional<std::string> folded =
      data::fold_capitals(visible, source_.vocabulary(), rules_.source_language,
                          [this](std::string word) { return source_.tokenize(std::move(word)); });
  // Spans have their offsets in the text already.
  if (!folded || (!sentence.hidden.empty() && folded->size() != visible.size())) return;
  sentence.in_capitals = true;
  visible = *folded;
}

// Whole words are counted once, so that a sentence of many spans takes linear time.
void Preparer::count_positions(Sentence& sentence, std::string_view visible) {
  const std::size_t all = sentence.source.ids.size();
  const auto count = [&](std::size_t begin, std::size_t end) {
    return source_.ids_of(std::string(visible.substr(begin, end - begin))).size();
  };
  const std::string_view core = document::trimmed(visible);
  const auto last = static_cast<std::size_t>(core.data() - visible.data()) + core.size();
  std::size_t counted = 0;
  std::size_t tokens = 0;
  std::size_t position = 0;
  for (Hidden& hidden : sentence.hidden) {
    if (hidden.offset >= last) position = all;
    if (position < all) {
      const std::size_t space = visible.substr(0, hidden.offset).rfind(' ');
      if (space != std::string_view::npos && space > counted) {
        tokens += count(std::exchange(counted, space), space);
      }
      position = std::clamp(tokens + count(counted, hidden.offset), position, all);
    }
    hidden.position = static_cast<int>(position);
  }
}

void Preparer::encode(Sentence& sentence) {
  sentence.requirements = {};
  sentence.hidden.clear();
  if (!sentence.prefix.empty()) {
    sentence.requirements.prefix = target_.ids_of(sentence.prefix);
    std::ranges::replace(sentence.requirements.prefix, target_.vocabulary().eos_id(),
                         data::kUnknownId);
  }
  std::vector<Span> spans = merged(sentence.spans, require_terms(sentence));
  if (!sentence.shows_names) spans = merged(spans, sentence.names);
  for (Span& span : spans) sentence.hidden.push_back({.span = std::move(span)});

  std::string visible = document::hide(sentence.typed, sentence.hidden);
  const bool in_capitals = !sentence.hidden.empty() && !data::has_small_letter(visible);
  if (in_capitals) keep_capitals_of_names(sentence);
  if (!sentence.hidden.empty() && !data::has_letter_or_digit(visible) &&
      sentence.requirements.terms.empty()) {
    sentence.hidden = {as_one_span(sentence.typed, sentence.hidden)};
    visible.clear();
  } else if (!sentence.hidden.empty() && sentence.uses_stand_ins) {
    if (!stand_ins_) stand_ins_.emplace(source_, target_);
    stand_ins_->choose(sentence, in_capitals);
    visible = document::hide(sentence.typed, sentence.hidden);
  }

  restore_diacritics(sentence, visible);
  fold_capitals(sentence, visible);
  Encoding& source = sentence.source;
  source.tokenized = source_.tokenize(visible);
  source.ids = source_.encode(source.tokenized);
  source.uncut = source.ids.size();
  if (max_length_ > 0 && source.uncut > max_length_) source.ids.resize(max_length_);
  sentence.tagged.clear();
  if (sentence.tag && !source.ids.empty()) {
    sentence.tagged.push_back(*sentence.tag);
    sentence.tagged.insert(sentence.tagged.end(), source.ids.begin(), source.ids.end());
  }
  if (!sentence.hidden.empty() && source.ids.size() <= kMaxSentenceTokens) {
    count_positions(sentence, visible);
  }
}

}  // namespace baton::decode
