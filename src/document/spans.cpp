#include "src/document/spans.h"

#include <unicode/regex.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "src/document/characters.h"
#include "src/document/icu.h"

namespace baton::document {
namespace {

enum Group : std::uint8_t { kBlockTag = 1, kMarkup, kWebAddress };

// Repeats that can fail are bounded, so that a line of any content takes linear time. In turn:
// block tags; code, other tags, comments and emoji; mail addresses; handles and hashtags; web
// addresses; slots in braces; and printf's slots. The signs for copyright and trade marks are emoji
// only with a selector.
constexpr const char* kPattern = R"(
    (?= [<\{%$\#*@a-zA-Z0-9\u00A9\u00AE\u2000-\U0010FFFF] )
    (?:
      ( </? (?i: p|br|hr|div|li|ul|ol|dl|dt|dd|h[1-6]|table|tr|td|th|title|blockquote|section )
        (?: \s [^<>]{0,2000}+ | / )? > )
    | ( < (?i: script|style|code ) (?: \s [^<>]{0,2000}+ )? >
        (?: (?! </? (?i: script|style|code ) ) . ){0,2000}+ </ (?i: script|style|code ) >
      | </? (?: [A-Za-z][\w:.\-]{0,64}+ | [0-9]{1,3} )
        (?: \s (?: "[^"]{0,2000}+" | '[^']{0,2000}+' | [^<>] ){0,2000}+ | / )? >
      | <!-- (?: (?! <!-- ) . ){0,2000}? -->
      | <[!?][A-Za-z][^<>]{0,2000}+> | \{% [^\{\}]{1,200}+ \}
      | (?: [[\p{ExtPict}\p{Regional_Indicator}\p{Emoji_Modifier}]--[\u00A9\u00AE\u2122]]
          | [0-9\#*\u00A9\u00AE\u2122] (?= [\uFE0F\u20E3] ) )
        [\uFE0E\uFE0F\u20E3\u200D\U000E0020-\U000E007F]* )
    | (?<! [A-Za-z0-9._%+\-] )
      (?: [A-Za-z0-9] [\w.%+'\-]{0,63}+ @ [\w\-]{1,63}+ (?: \. [\w\-]{1,63}+ ){1,8}+ )
    | (?<! [\w&@\#] ) [@\#] [A-Za-z] \w{1,63}+ (?! @ )
    | (?<! [A-Za-z0-9] )
      ( (?: [A-Za-z]{2,12}+ :// | (?i: www\. | mailto: )
          | (?: [A-Za-z0-9\-]{1,63}+ \. ){1,5}+ [a-z]{2,12}+ (?: :[0-9]{1,5} )? (?= /[^\s] ) )
        [^\s<>"\u201C\u201D\u3000-\u303F\uFF00-\uFF65]+
      | (?: [A-Za-z0-9\-]{1,63}+ \. ){1,5}
        (?: com|org|net|edu|gov|info|io|dev|app|cn|de|eu|fr|jp|ru|uk|vn ) (?: \.[a-z]{2} )?
        (?! [\w\-] ) /? )
    | [$%\#]? (?: \{\{\{? [^\{\}]{0,200}+ \}\}\}? | \{ [^\{\}]{0,64}+ \} )
    | % (?: \( \w{1,64}+ \) | [0-9]{1,2} \$ )? [\-+0]? [0-9]{0,2}+ (?: \. [0-9]{1,2} )? l{0,2}
      [sdifux@] (?! [A-Za-z] )
    )
)";

const icu::RegexPattern& pattern() {
  static const std::unique_ptr<const icu::RegexPattern> compiled = [] {
    UErrorCode status = U_ZERO_ERROR;
    std::unique_ptr<const icu::RegexPattern> made(icu::RegexPattern::compile(
        icu::UnicodeString::fromUTF8(kPattern), UREGEX_COMMENTS, status));
    check(status);
    return made;
  }();
  return *compiled;
}

/// The punctuation after an address belongs to the sentence, and so does a bracket around it.
std::string_view without_punctuation(std::string_view address) {
  constexpr std::u32string_view kPunctuation = U".,;:!?'\u2019\u00BB\u2026";
  const auto unopened = [&](char open, char close) {
    return std::ranges::count(address, close) - std::ranges::count(address, open);
  };
  std::ptrdiff_t round = unopened('(', ')');
  std::ptrdiff_t square = unopened('[', ']');
  while (true) {
    const char32_t last = character_before(address, address.size());
    const bool outside = kPunctuation.find(last) != std::u32string_view::npos ||
                         (last == U')' && round-- > 0) || (last == U']' && square-- > 0);
    if (!outside) return address;
    address = address.substr(0, previous_offset(address, address.size()));
  }
}

}  // namespace

void compile_span_pattern() {
  pattern();
}

std::vector<Span> find_spans(std::string_view line) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUTextPointer text = open_text(line);
  const std::unique_ptr<icu::RegexMatcher> matcher(pattern().matcher(status));
  check(status);
  matcher->reset(text.getAlias());
  std::vector<Span> spans;
  while (matcher->find(status) != 0) {
    const auto in = [&](Group group) { return matcher->start64(group, status) >= 0; };
    const auto begin = static_cast<std::size_t>(matcher->start64(status));
    std::string_view found = line.substr(begin, matcher->end64(status) - begin);
    if (in(kWebAddress)) found = without_punctuation(found);
    const Span::Kind kind = in(kBlockTag) ? Span::Kind::kBlock
                            : in(kMarkup) ? Span::Kind::kMarkup
                                          : Span::Kind::kWord;
    spans.push_back({begin, begin + found.size(), kind, std::string(found)});
  }
  check(status);
  return spans;
}

std::optional<Span> find_list_marker(std::string_view line) {
  const std::size_t begin = line.find_first_not_of(" \t");
  const std::size_t end = line.find_first_of(" \t", begin);
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view mark = line.substr(begin, end - begin);
  const bool is_number = mark.size() >= 2 && mark.size() <= 4 &&
                         mark.find_first_not_of("0123456789") == mark.size() - 1 &&
                         (mark.back() == '.' || mark.back() == ')');
  const bool is_heading = mark.find_first_not_of('#') == std::string_view::npos;
  const bool is_bullet = mark == "-" || mark == "*" || mark == ">" || mark == "\u2022";
  if (!is_number && !is_heading && !is_bullet) return std::nullopt;
  return Span{begin, end, Span::Kind::kMarkup, std::string(line.substr(0, end))};
}

void merge_neighbours(std::string_view line, std::vector<Span>& spans) {
  std::vector<Span> merged;
  for (Span& span : spans) {
    if (!merged.empty()) {
      Span& last = merged.back();
      const std::string_view gap = line.substr(last.end, span.begin - last.end);
      const bool word = span.kind == Span::Kind::kWord;
      if (word == (last.kind == Span::Kind::kWord) && (word ? gap : trimmed(gap)).empty()) {
        last.text.append(gap).append(span.text);
        last.end = span.end;
        last.kind = std::max(last.kind, span.kind);
        continue;
      }
    }
    merged.push_back(std::move(span));
  }
  spans = std::move(merged);
}

}  // namespace baton::document
