#include "src/document/sentences.h"

#include <unicode/brkiter.h>
#include <unicode/filteredbrk.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <utility>

#include "data/text/text.h"
#include "data/text/vietnamese.h"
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
constexpr std::string_view kOrdinaryWords = "Act. All. As. By. Do. Go. Is. OK. On. Or. To. Up. pp.";

/// Vietnamese words that often start a sentence, and seldom a name.
constexpr std::string_view kOpeners =
    " Bây Bạn Bởi Chúng Các Còn Có Giờ Hãy Họ Khi Mọi Mỗi Một Nó Nên Như Nhưng Những Nếu Rồi Sau "
    "Trong Tuy Tôi Tại Tất Và Vì Ví Vậy Với Đây Đó Để Điều Ở ";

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

bool is_capital(char32_t c) {
  return u_isupper(static_cast<UChar32>(c)) != 0;
}

bool is_small(char32_t c) {
  return u_islower(static_cast<UChar32>(c)) != 0;
}

bool is_digit(char32_t c) {
  return u_isdigit(static_cast<UChar32>(c)) != 0;
}

/// The letters and digits that end at `end`.
struct Word {
  std::size_t begin;
  int length = 0;
  int capitals = 0;

  Word(std::string_view text, std::size_t end) : begin(end) {
    for (; is_in_word(character_before(text, begin)); begin = previous_offset(text, begin)) {
      ++length;
      capitals += is_capital(character_before(text, begin)) ? 1 : 0;
    }
  }
};

void overwrite(std::string& text, std::size_t at, char with) {
  const std::size_t bytes = next_offset(text, at) - at;
  text.replace(at, bytes, bytes, with);
}

/// The rules take any full stop before a small letter or a digit for an abbreviation's, but people
/// also type without capitals, and start with numbers. This gives a capital to what follows a word
/// too long to be one, or a stop that stands alone.
void mask_small_start(std::string& text, std::size_t stop, int shortest_word) {
  const std::size_t next = text.find_first_not_of(' ', stop + 1);
  const char32_t first = character_at(text, next);
  const char32_t last = character_before(text, stop);
  const bool long_enough = Word(text, stop).length >= shortest_word;
  if (is_digit(first) ? long_enough && !is_digit(last)
                      : is_small(first) && (long_enough || last == U' ')) {
    overwrite(text, next, 'A');  // "X." is on ICU's lists.
  }
}

/// ICU's lists have only some initials, and find an abbreviation at the end of any word, such as
/// "CN." in "IUCN." This hides the stop of "Arthur C. Clarke", and the last letter of an acronym.
void mask_capitals(std::string& text, std::size_t stop) {
  constexpr int kShortestAcronym = 3;
  const Word word(text, stop);
  if (word.capitals < word.length) return;
  if (word.length == 1 && word.begin > 0 && text[word.begin - 1] == ' ') {
    const Word name(text, word.begin - 1);
    const bool follows_name = name.length > 1 && is_capital(character_at(text, name.begin));
    if (follows_name && text[word.begin] != 'I') text[stop] = ',';
  } else if (word.length >= kShortestAcronym &&
             std::ranges::count(data::split_tokens(kAbbreviations),
                                std::string_view(text).substr(word.begin, stop + 1 - word.begin)) ==
                 0) {
    overwrite(text, previous_offset(text, stop), '0');
  }
}

/// Moves a closing mark that a space parts from its stop, as in `« Oui. » Puis`, up to that stop.
void mask_loose_quote(std::string& text, std::size_t stop) {
  const std::size_t mark = stop + 2;
  if (std::u32string_view(U"\"'\u00BB\u2019\u201D)").find(character_at(text, mark)) ==
      std::u32string_view::npos)
    return;
  const std::size_t end = next_offset(text, mark);
  if (!is_space(character_at(text, end))) return;
  text.replace(stop + 1, end - stop - 1, text.substr(mark, end - mark) + ' ');
}

/// Rewrites the text around its stops, byte for byte, where the rules would misjudge them.
void mask_stops(std::string& text, int shortest_word) {
  for (std::size_t stop = 0; stop + 2 < text.size(); ++stop) {
    if (text[stop + 1] != ' ') continue;
    if (text[stop] == '.') {
      mask_small_start(text, stop, shortest_word);
      mask_capitals(text, stop);
    }
    if (text[stop] == '.' || text[stop] == '?' || text[stop] == '!') mask_loose_quote(text, stop);
  }
}

/// Subtitles and chat leave stops out, and only a capital shows the next sentence. This finds the
/// first space from `at` on that comes before an opener between two words in small letters.
std::size_t find_missing_stop(std::string_view text, std::size_t at) {
  for (at = text.find(' ', at); at != std::string_view::npos;) {
    const std::size_t next = text.find(' ', at + 1);
    if (next == std::string_view::npos) break;
    if (is_capital(character_at(text, at + 1)) && is_small(character_at(text, next + 1))) {
      const Word before(text, at);
      std::string opener(text.substr(at, next + 1 - at));
      data::normalize_nfc(opener);
      if (is_small(character_at(text, before.begin)) && before.capitals == 0 &&
          kOpeners.find(opener) != std::string_view::npos) {
        return at;
      }
    }
    at = next;
  }
  return std::string_view::npos;
}

/// The rules end a sentence at every "?" and "!", but `"Why?" she asked.` goes on.
bool goes_on(std::string_view text, std::size_t end) {
  if (!is_small(character_at(text, end))) return false;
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

SentenceSplitter::SentenceSplitter(std::string language)
    : language_(std::move(language)), vietnamese_(data::is_vietnamese(language_)) {}

SentenceSplitter::~SentenceSplitter() = default;

bool SentenceSplitter::may_lack_a_stop(std::string_view line) const {
  return vietnamese_ && find_missing_stop(line, 0) != std::string_view::npos;
}

std::vector<std::size_t> SentenceSplitter::ends(std::string_view line,
                                                std::span<const Span> spans) {
  if (!rules_) rules_ = std::make_unique<Rules>(language_);
  std::string plain = masked(line, spans);
  if (vietnamese_) {
    for (std::size_t at = 0; (at = find_missing_stop(plain, at)) != std::string::npos;) {
      plain[at] = '\n';
    }
  }
  // Vietnamese words are short, and its abbreviations are in capitals.
  mask_stops(plain, vietnamese_ ? 2 : 5);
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
