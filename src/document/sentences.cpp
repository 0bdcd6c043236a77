#include "src/document/sentences.h"

#include <unicode/brkiter.h>
#include <unicode/filteredbrk.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <utility>

#include "data/text/text.h"
#include "src/document/characters.h"
#include "src/document/icu.h"

namespace baton::document {
namespace {

/// ICU has lists of abbreviations for these. Text in other languages borrows English ones.
constexpr std::string_view kListedLanguages = "de en es fr it pt ru";
/// Titles and places that those lists lack: English, and then Vietnamese.
constexpr std::string_view kAbbreviations =
    "approx. Dr. Mr. Mrs. Prof. St. Gen. Gov. Sen. e.g. i.e. "
    "BS. CN. GS. KS. KTS. LS. PGS. TP. TS. TT. TX. ThS. Tp. tp. tr.";
/// Entries of ICU's English list that end sentences far more often than they abbreviate.
constexpr std::string_view kOrdinaryWords = "All. As. By. Do. Go. Is. OK. On. Or. To. Up.";

/// The line as the rules should see it: a word for each address or slot, and no markup.
std::string masked(std::string_view line, std::span<const Span> spans) {
  std::string text(line);
  for (const Span& span : spans) {
    const bool word = span.kind == Span::Kind::kWord;
    text.replace(span.begin, span.end - span.begin, span.end - span.begin, word ? 'x' : ' ');
    if (word) text[span.begin] = 'X';
    if (span.kind == Span::Kind::kBlock) text[span.end - 1] = '\n';
  }
  return text;
}

/// The rules take any full stop before a small letter for an abbreviation's, but people also type
/// without capitals. This gives a capital to what follows a word too long to be one, or a stop that
/// stands alone.
void mask_small_starts(std::string& text, int shortest_word) {
  for (auto stop = text.find(". "); stop != std::string::npos; stop = text.find(". ", stop + 1)) {
    const std::size_t next = text.find_first_not_of(' ', stop + 1);
    if (next == std::string::npos) return;
    if (u_islower(static_cast<UChar32>(character_at(text, next))) == 0) continue;
    int letters = 0;
    for (std::size_t at = stop; letters < shortest_word && is_in_word(character_before(text, at));
         at = previous_offset(text, at)) {
      ++letters;
    }
    if (letters < shortest_word && character_before(text, stop) != U' ') continue;
    const std::size_t bytes = next_offset(text, next) - next;
    text.replace(next, bytes, bytes, 'X');
  }
}

/// The rules end a sentence at every "?" and "!", but `"Why?" she asked.` goes on.
bool goes_on(std::string_view text, std::size_t end) {
  if (u_islower(static_cast<UChar32>(character_at(text, end))) == 0) return false;
  const std::string_view before = trimmed(text.substr(0, end));
  const auto last = static_cast<UChar32>(character_before(before, before.size()));
  return text[end - 1] != '\n' && u_getIntPropertyValue(last, UCHAR_SENTENCE_BREAK) == U_SB_CLOSE;
}

}  // namespace

struct SentenceSplitter::Rules {
  std::unique_ptr<icu::BreakIterator> iterator;

  explicit Rules(const std::string& language) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::Locale given(language.c_str());
    const bool listed =
        std::ranges::count(data::split_tokens(kListedLanguages), given.getLanguage()) > 0;
    const std::unique_ptr<icu::FilteredBreakIteratorBuilder> filter(
        icu::FilteredBreakIteratorBuilder::createInstance(
            listed ? icu::Locale(given.getLanguage()) : icu::Locale::getEnglish(), status));
    check(status);
    for (const std::string_view word : data::split_tokens(kAbbreviations)) {
      filter->suppressBreakAfter(icu::UnicodeString::fromUTF8(word), status);
    }
    for (const std::string_view word : data::split_tokens(kOrdinaryWords)) {
      filter->unsuppressBreakAfter(icu::UnicodeString::fromUTF8(word), status);
    }
    iterator.reset(filter->wrapIteratorWithFilter(
        icu::BreakIterator::createSentenceInstance(
            given.isBogus() != 0 ? icu::Locale::getRoot() : given, status),
        status));
    check(status);
  }
};

SentenceSplitter::SentenceSplitter(std::string language) : language_(std::move(language)) {}

SentenceSplitter::~SentenceSplitter() = default;

std::vector<std::size_t> SentenceSplitter::ends(std::string_view line,
                                                std::span<const Span> spans) {
  if (!rules_) rules_ = std::make_unique<Rules>(language_);
  std::string plain = masked(line, spans);
  // Vietnamese words are short, and its abbreviations are in capitals.
  mask_small_starts(plain, language_ == "vi" ? 2 : 5);
  const icu::LocalUTextPointer text = open_text(plain);
  UErrorCode status = U_ZERO_ERROR;
  icu::BreakIterator& iterator = *rules_->iterator;
  iterator.setText(text.getAlias(), status);
  check(status);
  std::vector<std::size_t> found;
  iterator.first();
  for (std::int32_t end = iterator.next(); end != icu::BreakIterator::DONE; end = iterator.next()) {
    if (!goes_on(plain, end)) found.push_back(end);
  }
  if (found.empty() || found.back() != line.size()) found.push_back(line.size());
  return found;
}

}  // namespace baton::document
