#include "data/formats/column_names.h"

#include <fmt/format.h>
#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "data/text/text.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

/// From a language's spelling, as lower-case words, to its code.
using Spellings = std::map<std::string, std::string>;

constexpr std::size_t kLongestName = 80;

constexpr std::string_view kSourceWords[] = {"source", "src", "original", "input", "nguồn", "gốc"};
constexpr std::string_view kTargetWords[] = {
    "target", "tgt", "trg", "translation", "translated", "output", "reference", "dịch", "đích"};
constexpr std::string_view kTextWords[] = {"text",   "sentence", "sent", "segment", "seg", "phrase",
                                           "string", "content",  "câu",  "bản",     "văn"};
constexpr std::string_view kLanguageWords[] = {"lang", "language", "ngôn", "ngữ"};

/// Spellings in common use that ICU does not have.
constexpr std::pair<const char*, const char*> kOtherSpellings[] = {
    {"vn", "vi"},        {"viet", "vi"}, {"việt", "vi"},    {"tieng viet", "vi"},
    {"tieng anh", "en"}, {"jp", "ja"},   {"cn", "zh"},      {"chi", "zh"},
    {"cmn", "zh"},       {"kr", "ko"},   {"ger", "de"},     {"fre", "fr"},
    {"dut", "nl"},       {"cz", "cs"},   {"vietnam", "vi"}, {"anh", "en"}};

/// Besides the corpus's own, the languages in which a header may name a language.
constexpr const char* kHeaderLanguages[] = {"en", "de", "es", "fr", "ja",
                                            "ko", "pt", "ru", "vi", "zh"};

/// A shorter spelling, such as "de", "it" or "anh", is also an everyday word.
constexpr std::size_t kLongestCode = 3;
/// More words than this are a sentence, and not a title.
constexpr std::size_t kMostWords = 8;

struct Word {
  std::string text;        ///< In lower case.
  bool qualifies = false;  ///< It follows a hyphen or an underscore, or stands in brackets.
};
using Words = std::vector<Word>;

/// Nothing for a cell that is too long to be a name.
Words words_of(std::string_view name) {
  Words words;
  if (name.size() > kLongestName || find_invalid_utf8(name) != std::string_view::npos) return words;
  std::string text(name);
  normalize_nfc(text);
  UChar32 previous = ' ';
  bool in_brackets = false;
  for (const char32_t letter : to_code_points(text)) {
    const auto c = static_cast<UChar32>(letter);
    const auto in_word = [](UChar32 one) {
      return (U_GET_GC_MASK(one) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_ND_MASK)) != 0;
    };
    in_brackets = c == '(' || c == '[' || (in_brackets && c != ')' && c != ']');
    if (in_word(c)) {
      if (!in_word(previous) || (u_islower(previous) != 0 && u_isupper(c) != 0)) {
        words.push_back({"", in_brackets || previous == '-' || previous == '_'});
      }
      append_utf8(words.back().text, static_cast<char32_t>(u_tolower(c)));
    }
    previous = c;
  }
  return words;
}

std::string joined(std::span<const Word> words) {
  std::string text;
  for (const Word& word : words) text.append(text.empty() ? "" : " ").append(word.text);
  return text;
}

bool among(const Word& word, std::span<const std::string_view> list) {
  std::string_view singular = word.text;
  if (singular.ends_with('s')) singular.remove_suffix(1);
  return std::ranges::find(list, singular) != list.end();
}

bool is_heading_word(const Word& word) {
  return among(word, kSourceWords) || among(word, kTargetWords) || among(word, kTextWords) ||
         among(word, kLanguageWords);
}

std::string name_in(const icu::Locale& language, const icu::Locale& reader) {
  icu::UnicodeString name;
  std::string text;
  return joined(words_of(language.getDisplayLanguage(reader, name).toUTF8String(text)));
}

/// The two-letter codes and their English names.
const Spellings& all_languages() {
  static const Spellings kAll = [] {
    Spellings all;
    for (const char* const* code = icu::Locale::getISOLanguages(); *code != nullptr; ++code) {
      if (std::string_view(*code).size() != 2) continue;
      all[*code] = all[name_in(icu::Locale(*code), icu::Locale::getEnglish())] = *code;
    }
    return all;
  }();
  return kAll;
}

struct LanguageMatch {
  int score = 0;
  std::string code;
};

/// "English" scores 3, "English text" 2, and "en-US" or "English (UK)" 1.
LanguageMatch match_language(const Words& words, const Spellings& spellings) {
  LanguageMatch best;
  if (words.size() > kMostWords) return best;
  for (auto begin = words.begin(); begin != words.end(); ++begin) {
    for (auto end = words.end(); end != begin; --end) {
      const auto known = spellings.find(joined({begin, end}));
      if (known == spellings.end()) continue;
      int score = end - begin == std::ssize(words) ? 3 : 2;
      for (auto rest = end; rest != words.end(); ++rest) {
        if (!is_heading_word(*rest)) score = std::min(score, rest->qualifies ? 1 : 0);
      }
      if (score > best.score) best = {score, known->second};
    }
    if (!is_heading_word(*begin)) break;
  }
  return best;
}

/// A language that is named among other words, as in "raw_en" and "Text in English".
struct Mention {
  std::size_t column = 0;
  bool by_name = false;  ///< And not by a code.
  std::string frame;     ///< The other words.
};

std::optional<Mention> find_mention(const Words& words, const Spellings& spellings) {
  if (words.size() > kMostWords) return std::nullopt;
  for (auto begin = words.begin(); begin != words.end(); ++begin) {
    for (auto end = words.end(); end != begin; --end) {
      const std::string spelling = joined({begin, end});
      if (!spellings.contains(spelling)) continue;
      return Mention{.by_name = spelling.size() > kLongestCode,
                     .frame = joined({words.begin(), begin}) + '/' + joined({end, words.end()})};
    }
  }
  return std::nullopt;
}

/// A sentence and its translation speak of the same language, so cells that each speak of another
/// are titles. Codes may be chance words, and count only if all else in the titles is the same.
ColumnNames::Match match_mentions(std::span<const std::string> names,
                                  const std::array<Spellings, 2>& spellings) {
  std::array<std::vector<Mention>, 2> mentions;
  for (std::size_t column = 0; column < names.size(); ++column) {
    const Words words = words_of(names[column]);
    const std::array found = {find_mention(words, spellings[0]), find_mention(words, spellings[1])};
    if (found[0].has_value() == found[1].has_value()) continue;
    const std::size_t side = found[0] ? 0 : 1;
    mentions[side].emplace_back(found[side].value()).column = column;
  }
  if (mentions[0].empty() || mentions[1].empty()) return {};
  const Mention& source = mentions[0].front();
  const Mention& target = mentions[1].front();
  if (source.frame != target.frame && !(source.by_name && target.by_name)) return {};
  const bool alone = mentions[0].size() + mentions[1].size() == 2;
  return {alone ? ColumnNames::Match::kByLanguage : ColumnNames::Match::kAmbiguous,
          {source.column, target.column}};
}

/// A language other than the two wanted. "id" and "no" are far more often titles of row numbers.
bool is_other_language(const Words& words) {
  const LanguageMatch match = match_language(words, all_languages());
  return match.score > 1 && words.front().text != "id" && words.front().text != "no";
}

/// 2 for a name such as "Source text". "source_lang" may hold a code and not the text, so it has 1.
int match_role(const Words& words, std::size_t side) {
  const auto has = [&](std::span<const std::string_view> list) {
    return std::ranges::any_of(words, [&](const Word& word) { return among(word, list); });
  };
  if (words.empty() || !std::ranges::all_of(words, is_heading_word)) return 0;
  const bool target = has(kTargetWords);
  const bool source = has(kSourceWords) || (!target && has(kTextWords));
  if (source == target || target != (side == 1)) return 0;
  return has(kLanguageWords) ? 1 : 2;
}

/// The last part of a nested JSON key such as "data.en".
std::string_view last_key(std::string_view name) {
  const std::size_t dot = name.rfind('.');
  const bool nested = dot != std::string_view::npos && name.find(' ') == std::string_view::npos;
  return nested ? name.substr(dot + 1) : name;
}

/// The column with the highest score.
struct Best {
  int score = 0;
  std::size_t column = 0;
  bool tied = false;

  void offer(int other_score, std::size_t other_column) {
    if (other_score > score) {
      *this = {other_score, other_column, false};
    } else if (other_score == score && score > 0 && other_column != column) {
      tied = true;
    }
  }
};

}  // namespace

ColumnNames::ColumnNames(const FormatOptions& options) : given_(options.names) {
  const std::array locales = {icu::Locale::createCanonical(options.languages[0].c_str()),
                              icu::Locale::createCanonical(options.languages[1].c_str())};
  for (std::size_t side = 0; side < 2; ++side) {
    tags_[side] = joined(words_of(options.languages[side]));
    std::string code = locales[side].getLanguage();
    for (const auto& [spelling, meaning] : kOtherSpellings) {
      if (code == spelling) code = meaning;
    }
    const icu::Locale language(code.c_str());
    Spellings& spellings = spellings_[side];
    spellings[tags_[side]] = spellings[code] = spellings[language.getISO3Language()] = code;
    for (const icu::Locale& reader : locales) spellings[name_in(language, reader)] = code;
    for (const char* reader : kHeaderLanguages) spellings[name_in(language, reader)] = code;
    for (const auto& [spelling, meaning] : kOtherSpellings) {
      if (code == meaning) spellings[spelling] = code;
    }
  }
}

int ColumnNames::score(std::string_view name, std::size_t side) const {
  int best = 0;
  if (!given_[side].empty() && name == given_[side]) return 2;
  for (const std::string_view part : {name, last_key(name)}) {
    const Words words = words_of(part);
    if (words.empty()) continue;
    if (!given_[side].empty()) {
      if (joined(words) == joined(words_of(given_[side]))) return 1;
      continue;
    }
    // With --src=pt-BR, that column wins over "Portuguese" and "pt-PT".
    constexpr int kSameTag = 4;
    const bool same = words.size() > 1 && joined(words) == tags_[side];
    best = std::max(best, same ? kSameTag : match_language(words, spellings_[side]).score);
  }
  return best;
}

ColumnNames::Match ColumnNames::find(std::span<const std::string> names) const {
  std::array<Best, 2> languages;
  std::array<Best, 2> roles;
  bool other_language = false;
  for (std::size_t column = 0; column < names.size(); ++column) {
    const std::array scores = {score(names[column], 0), score(names[column], 1)};
    for (std::size_t side = 0; side < 2; ++side) {
      languages[side].offer(scores[side], column);
      if (scores[0] + scores[1] > 0 || !given_[0].empty()) continue;
      for (const std::string_view part :
           {std::string_view(names[column]), last_key(names[column])}) {
        const Words words = words_of(part);
        roles[side].offer(match_role(words, side), column);
        other_language = other_language || is_other_language(words);
      }
    }
  }
  // Beside "source" and "target", a lone "en_score" is no text. With "vi_score" too, those might
  // as well be tags like "en-US".
  if (std::max(languages[0].score, languages[1].score) == 1 && roles[0].score > 1 &&
      roles[1].score > 1) {
    if (languages[0].score == languages[1].score) {
      return {Match::kAmbiguous, {roles[0].column, roles[1].column}};
    }
    languages = {};
  }
  const bool by_language = languages[0].score + languages[1].score > 0;
  std::array<Best, 2> chosen = languages;
  for (std::size_t side = 0; side < 2; ++side) {
    // Beside "Vietnamese", the column "Translation" is the other language in either direction.
    if (chosen[side].score == 0) chosen[side] = roles[side];
    if (chosen[side].score == 0 && by_language) chosen[side] = roles[1 - side];
    if (chosen[side].score == 0)
      return given_[0].empty() ? match_mentions(names, spellings_) : Match{};
  }
  const Columns columns = {chosen[0].column, chosen[1].column};
  // Beside "de" and "en", "source" says where a pair comes from, and is no third language.
  const bool lacks_language =
      by_language && other_language && languages[0].score * languages[1].score == 0;
  if (chosen[0].tied || chosen[1].tied || lacks_language) return {Match::kAmbiguous, columns};
  if (columns[0] == columns[1]) return {};
  return {by_language ? Match::kByLanguage : Match::kByRole, columns};
}

bool ColumnNames::names_languages(std::span<const std::string> names) const {
  std::set<std::string> codes;
  bool telling = false;
  int titles = 0;
  int mentions = 0;
  for (const std::string& name : names) {
    const Words words = words_of(name);
    LanguageMatch match = match_language(words, spellings_[0]);
    if (match.score == 0) match = match_language(words, spellings_[1]);
    const bool wanted = match.score > 0;
    const bool by_name = joined(words).size() > kLongestCode;
    titles += match.score > 1 && by_name ? 1 : 0;
    mentions += find_mention(words, spellings_[0]) || find_mention(words, spellings_[1]) ? 1 : 0;
    if (!wanted) match = match_language(words, all_languages());
    if (match.score == 0) continue;
    codes.insert(match.code);
    // Many short words are some language's code: "de" and "to" are a pair from a glossary.
    const std::string& first = words.front().text;
    telling = telling || (wanted ? first != "anh" : first.size() > 2);
  }
  // "English" beside "Meaning" is a title, but beside "Tiếng Anh" it is a translation.
  return (codes.size() > 1 && telling) || (titles == 1 && mentions == 1);
}

bool ColumnNames::contradicts(const Match& header, std::span<const std::string> row) const {
  if (header.kind != Match::kByRole) return false;
  const Match codes = find(row);
  return codes.kind == Match::kByLanguage &&
         (header.columns[0] < header.columns[1]) != (codes.columns[0] < codes.columns[1]);
}

bool are_row_numbers(std::span<const std::string_view> values) {
  constexpr std::size_t kEnoughToJudge = 3;
  if (values.size() < kEnoughToJudge) return false;
  std::uint64_t number = 0;
  std::from_chars(values[0].data(), values[0].data() + values[0].size(), number);
  return std::ranges::all_of(
      values, [&](std::string_view value) { return value == std::to_string(number++); });
}

bool is_placeholder(std::string_view name) {
  constexpr std::string_view kStems[] = {"v",    "x",        "col", "column", "field",
                                         "text", "sentence", "cột", "unnamed"};
  std::string text = joined(words_of(name));
  const std::size_t stem = text.find_last_not_of("0123456789 ") + 1;
  if (stem == text.size()) return false;
  text.resize(stem);
  return std::ranges::count(kStems, text) > 0;
}

std::string ask_for_columns(std::span<const std::string> cells, std::string_view flag) {
  constexpr std::size_t kShown = 12;
  std::string list;
  for (std::size_t i = 0; i < std::min(cells.size(), kShown); ++i) {
    list += fmt::format("{}{} = {}", i > 0 ? ", " : "", i + 1, quote(cells[i]));
  }
  return fmt::format(
      "the columns are {}{}; give the source's and the target's by number or by name, as in {}=1,2",
      list, cells.size() > kShown ? " and more" : "", flag);
}

}  // namespace baton::data
