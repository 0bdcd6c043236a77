#include "data/text/moses.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "data/text/text.h"
#include "data/text/utf8.h"
#include "data/text/vietnamese.h"

namespace baton::data {
namespace {

using Token = std::u32string;
using TokenView = std::u32string_view;

constexpr std::pair<char, std::string_view> kEntities[] = {
    {'&', "&amp;"},   {'|', "&#124;"}, {'<', "&lt;"},  {'>', "&gt;"},
    {'\'', "&apos;"}, {'"', "&quot;"}, {'[', "&#91;"}, {']', "&#93;"}};

/// Their full stop ends no sentence. Nor does that of a single capital.
constexpr TokenView kAbbreviations[] = {U"Adm", U"Capt",   U"Col",  U"Corp", U"Dr",  U"Drs", U"Gen",
                                        U"Gov", U"Hon",    U"Lt",   U"Maj",  U"Mr",  U"Mrs", U"Ms",
                                        U"Mme", U"Messrs", U"Prof", U"Rep",  U"Rev", U"Sen", U"Sgt",
                                        U"Sr",  U"St",     U"v",    U"vs"};
/// The same, but only in front of a number.
constexpr TokenView kNumberAbbreviations[] = {U"No", U"Nos", U"Nr", U"Art", U"pp"};

constexpr TokenView kClosers = U",.?!:;%)]}\u2026\u00BB";
constexpr TokenView kOpeners = U"([{$#\u00A3\u00A5\u20AC\u00BF\u00A1\u00AB";

/// subword-nmt ends each piece of a word but the last with this.
constexpr std::string_view kContinues = "@@";
/// OpenNMT's tokeniser puts this on the side of a token that had no space.
constexpr std::string_view kJoiner = "\uFFED";

/// Such as @-@, which Moses writes for a hyphen that it has split from the words on both sides.
bool is_split_mark(std::string_view token) {
  return token.size() == 3 && token[0] == '@' && token[2] == '@' &&
         std::string_view("-/,.").find(token[1]) != std::string_view::npos;
}

/// `categories` is a mask of Unicode's general categories.
bool has_category(char32_t c, std::uint32_t categories) {
  return (U_GET_GC_MASK(static_cast<UChar32>(c)) & categories) != 0;
}

bool is_letter(char32_t c) {
  return has_category(c, U_GC_L_MASK | U_GC_M_MASK);
}

bool is_digit(char32_t c) {
  return has_category(c, U_GC_ND_MASK);
}

bool is_alphanumeric(char32_t c) {
  return is_letter(c) || is_digit(c);
}

bool among(char32_t c, TokenView set) {
  return set.find(c) != TokenView::npos;
}

bool elides(std::string_view language) {
  return language == "fr" || language == "it" || language == "ca";
}

/// Vietnamese word segmenters join the syllables of a word so: học_sinh.
bool joins_syllables(TokenView text, std::size_t at) {
  return text[at] == U'_' && at > 0 && at + 1 < text.size() && is_letter(text[at - 1]) &&
         is_letter(text[at + 1]);
}

struct Rules {
  bool elision;
  bool syllables;
};

char32_t straighten(char32_t c) {
  if (among(c, U"\u201C\u201D\u201E")) return U'"';
  if (among(c, U"\u2018\u2019")) return U'\'';
  return has_category(c, U_GC_ZS_MASK) ? U' ' : c;
}

/// Whether a token ends between `text[at - 1]` and `text[at]`. A final full stop is left for later.
bool breaks_at(TokenView text, std::size_t at, Rules rules) {
  const auto get = [&](std::size_t i) { return i < text.size() ? text[i] : U' '; };
  const auto stands_alone = [&](std::size_t i) {
    const char32_t before = get(i - 1);
    const char32_t after = get(i + 1);
    if (text[i] == U',') return !is_digit(before) || !is_digit(after);
    if (text[i] == U'.') return before == U'.' || after == U'.';
    if (text[i] == U'\'') {
      return (!is_letter(before) || !is_letter(after)) && (!is_digit(before) || after != U's');
    }
    if (rules.syllables && joins_syllables(text, i)) return false;
    return !is_alphanumeric(text[i]) && !among(text[i], U"-`");
  };
  if (text[at - 1] == U'.' && text[at] == U'.') return false;
  return stands_alone(at - 1) || stands_alone(at) || text[rules.elision ? at - 1 : at] == U'\'';
}

void split_punctuation(std::string_view chunk, Rules rules, std::vector<Token>& tokens) {
  Token text = to_code_points(moses_unescape(chunk));
  // Only a tokeniser writes a word such as &apos;s.
  if (rules.elision ? chunk.ends_with("&apos;") : chunk.starts_with("&apos;")) {
    tokens.push_back(text);
    return;
  }
  std::ranges::transform(text, text.begin(), straighten);
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == U' ') continue;
    if (at == 0 || breaks_at(text, at, rules)) tokens.emplace_back();
    tokens.back() += text[at];
  }
}

bool keeps_full_stop(TokenView stem, TokenView next) {
  const char32_t following = next.empty() ? U' ' : next.front();
  return (among(U'.', stem) && std::ranges::any_of(stem, is_letter)) ||
         (stem.size() == 1 && stem[0] >= U'A' && stem[0] <= U'Z') ||
         std::ranges::count(kAbbreviations, stem) > 0 || has_category(following, U_GC_LL_MASK) ||
         (is_digit(following) && std::ranges::count(kNumberAbbreviations, stem) > 0);
}

/// Puts the spaces into a sentence of tokens.
class Spacer {
 public:
  Spacer(std::vector<Token> tokens, bool elision) : tokens_(std::move(tokens)), elision_(elision) {}

  std::string text() {
    Token text;
    bool joined = true;
    for (std::size_t i = 0; i < tokens_.size(); ++i) {
      const Joins joins = joins_of(i);
      if ((!joined && !joins.left) || would_fuse(i)) text += U' ';
      text += tokens_[i];
      joined = joins.right;
    }
    return from_code_points(text);
  }

 private:
  struct Joins {
    bool left = false;
    bool right = false;
  };

  TokenView at(std::size_t i) const { return i < tokens_.size() ? TokenView(tokens_[i]) : U" "; }
  static bool is_closer(TokenView token) {
    return std::ranges::all_of(token, [](char32_t c) { return among(c, kClosers); });
  }

  /// Without a space, "U.S. ." would read as other tokens.
  bool would_fuse(std::size_t i) const { return at(i - 1).back() == U'.' && at(i)[0] == U'.'; }

  Joins joins_of(std::size_t i) {
    const TokenView token = at(i);
    const char32_t before = at(i - 1).back();
    const char32_t after = at(i + 1).front();
    if (token == U"\"") return quotation_mark(i, in_double_);
    if (token == U"'") return single_mark(i);
    if (token == U"/") return {true, true};
    if (token == U":") return {true, is_digit(before) && is_digit(after) && at(i + 1).size() == 2};
    if (is_closer(token)) return {.left = true};
    if (token.size() == 1) return {.right = among(token[0], kOpeners)};
    if (elision_) return {.right = token.back() == U'\'' && is_letter(after)};
    return {.left = token[0] == U'\'' && is_alphanumeric(before)};
  }

  /// A line may close a quotation that an earlier one opened.
  Joins quotation_mark(std::size_t i, bool& inside) const {
    const bool ends = i + 1 == tokens_.size() || (is_closer(at(i + 1)) && at(i + 1).size() == 1);
    inside = !inside && !ends;
    return {.left = !inside, .right = inside};
  }

  Joins single_mark(std::size_t i) {
    // As in "the parents' house", "the '80s" and "the U.S.'s".
    if (!in_single_ && at(i - 1).back() == U'.' && at(i + 1) == U"s") return {true, true};
    if (!in_single_ && is_digit(at(i + 1).front())) return {.right = true};
    bool closed_later = false;
    for (std::size_t later = i + 1; later < tokens_.size() && !closed_later; ++later) {
      closed_later = at(later) == U"'" && !is_digit(at(later + 1).front());
    }
    if (!in_single_ && at(i - 1).back() == U's' && !closed_later) return {.left = true};
    return quotation_mark(i, in_single_);
  }

  std::vector<Token> tokens_;
  bool elision_;
  bool in_double_ = false;
  bool in_single_ = false;
};

}  // namespace

std::string moses_tokenize(std::string_view text, std::string_view language) {
  const std::vector<std::string_view> chunks = split_tokens(text);
  // SentencePiece's pieces do not show where a token ends.
  if (!chunks.empty() && chunks[0].starts_with(kWordStart))
    return join_subwords(text, Subwords::kNone);

  const Rules rules = {elides(language), is_vietnamese(language)};
  std::vector<Token> tokens;
  std::map<std::size_t, std::string> marked;  // How the tokens that have marks were written.
  const auto keep = [&](std::string written, Token token) {
    marked[tokens.size()] = std::move(written);
    tokens.push_back(std::move(token));
  };
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    std::string pieces;
    for (; i + 1 < chunks.size() && chunks[i] != kContinues && chunks[i].ends_with(kContinues);
         ++i) {
      pieces.append(chunks[i]).append(" ");
    }
    const std::string_view chunk = chunks[i];
    if (!pieces.empty()) {
      std::vector<Token> word;
      split_punctuation(join_subwords(pieces + std::string(chunk), Subwords::kBpe), rules, word);
      if (word.size() == 1) {
        keep(pieces.append(chunk), word[0]);
        continue;
      }
      keep(pieces.substr(0, pieces.size() - 1), U"@");
    }
    if (is_split_mark(chunk) || chunk.find(kJoiner) != std::string_view::npos ||
        (chunk != kContinues && chunk.ends_with(kContinues))) {
      keep(std::string(chunk), U"@");
    } else {
      split_punctuation(chunk, rules, tokens);
    }
  }

  std::string joined;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const TokenView token = tokens[i];
    const TokenView stem = token.substr(0, token.size() - 1);
    const TokenView next = i + 1 < tokens.size() ? TokenView(tokens[i + 1]) : U"";
    const bool ends_sentence = token.back() == U'.' && !stem.empty() && stem.back() != U'.' &&
                               !keeps_full_stop(stem, next);
    if (i > 0) joined += ' ';
    const auto written = marked.find(i);
    joined += written != marked.end() ? written->second : moses_escape(from_code_points(token));
    if (ends_sentence && joined.ends_with('.') && !joined.ends_with(" ."))
      joined.insert(joined.size() - 1, " ");
  }
  return joined;
}

std::string moses_detokenize(std::string_view tokens, std::string_view language) {
  std::string_view rest = tokens;
  std::string text = join_subwords(
      tokens, take_token(rest).starts_with(kWordStart) ? Subwords::kSpm : Subwords::kBpe);
  for (const std::string& joint : {" " + std::string(kJoiner), std::string(kJoiner) + " "}) {
    replace_all(text, joint, kJoiner);
  }
  replace_all(text, kJoiner, "");

  const bool syllables = is_vietnamese(language);
  std::vector<Token> list;
  bool joins_previous = false;
  for (const std::string_view written : split_tokens(text)) {
    const bool mark = is_split_mark(written);
    Token token = to_code_points(moses_unescape(mark ? written.substr(1, 1) : written));
    for (std::size_t at = 0; syllables && at < token.size(); ++at) {
      if (joins_syllables(token, at)) token[at] = U' ';
    }
    if (list.empty() || !(mark || joins_previous)) list.emplace_back();
    list.back() += token;
    joins_previous = mark;
  }
  return Spacer(std::move(list), elides(language)).text();
}

std::string moses_escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto* const entity =
        std::ranges::find_if(kEntities, [&](auto e) { return e.first == c; });
    escaped += entity != std::end(kEntities) ? entity->second : std::string_view(&c, 1);
  }
  return escaped;
}

std::string moses_unescape(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; (at = text.find('&')) != std::string_view::npos;) {
    plain += text.substr(0, at);
    text.remove_prefix(at);
    const auto* const entity =
        std::ranges::find_if(kEntities, [&](auto e) { return text.starts_with(e.second); });
    const bool known = entity != std::end(kEntities);
    plain += known ? entity->first : '&';
    text.remove_prefix(known ? entity->second.size() : 1);
  }
  return plain.append(text);
}

}  // namespace baton::data
