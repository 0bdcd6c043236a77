#include "src/document/names.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <sstream>
#include <string>
#include <unordered_set>
#include <utility>

#include "data/diacritics/restorer.h"
#include "data/text/letters.h"
#include "data/text/utf8.h"
#include "src/document/glossary.h"
#include "src/document/name_lists.h"
#include "src/document/words.h"

namespace baton::document {
namespace {

using Words = std::span<const Word>;
using Syllables = std::unordered_set<std::string>;

constexpr std::size_t kLongestName = 5;
/// The target of a term that only keeps its words from being read as a name.
constexpr std::string_view kNoName = "-";

std::vector<std::string> entries_of(std::string_view list) {
  std::vector<std::string> entries;
  std::istringstream text{std::string(list)};
  for (std::string entry; std::getline(text, entry, ',');) entries.push_back(entry);
  return entries;
}

Syllables as_listed(std::string_view list) {
  const std::vector<std::string> entries = entries_of(list);
  return {entries.begin(), entries.end()};
}

Syllables also_without_diacritics(std::string_view list) {
  Syllables syllables = as_listed(list);
  syllables.merge(as_listed(data::without_diacritics(list)));
  return syllables;
}

Glossary make_gazetteer() {
  std::vector<Term> terms;
  const auto add = [&](std::string_view list, bool any_case, bool plain_in_any_case) {
    for (const std::string& entry : entries_of(list)) {
      const std::size_t equals = entry.find('=');
      const std::string name = entry.substr(0, equals);
      const std::string plain = data::without_diacritics(name);
      const std::string english = equals == std::string::npos ? plain : entry.substr(equals + 1);
      terms.push_back({any_case ? data::to_lower(name, "vi") : name, english});
      terms.push_back({plain_in_any_case ? data::to_lower(plain, "vi") : plain, english});
    }
  };
  add(name_lists::kPlacesInAnyCase, true, true);
  add(name_lists::kPlacesWithDiacritics, true, false);
  add(name_lists::kPlacesWithCapitals, false, false);
  for (const std::string& phrase : also_without_diacritics(name_lists::kTranslated)) {
    terms.push_back({phrase, std::string(kNoName)});
  }
  return Glossary(terms);
}

const Glossary& gazetteer() {
  static const Glossary built = make_gazetteer();
  return built;
}

/// The lists, for sentences with diacritics or for those without.
struct Lexicon {
  bool plain;
  Syllables spelt(std::string_view list) const {
    return as_listed(plain ? data::without_diacritics(list) : list);
  }
  Syllables sure_family = also_without_diacritics(name_lists::kSureFamilyNames);
  Syllables other_family = spelt(name_lists::kOtherFamilyNames);
  Syllables sure_given = spelt(name_lists::kSureGivenNames);
  Syllables other_given = spelt(name_lists::kOtherGivenNames);
  Syllables countries = spelt(name_lists::kCountries);
  Syllables women_titles = as_listed(name_lists::kWomenTitles);
  Syllables other_titles = as_listed(name_lists::kOtherTitles);
  Syllables sure_titles = as_listed(name_lists::kSureTitles);
  Syllables after_subjects = as_listed(name_lists::kAfterSubjects);
  Syllables kinds_of_place = as_listed(name_lists::kKindsOfPlace);
};

const Lexicon& lexicon_for(std::string_view sentence) {
  static const Lexicon marked{.plain = false};
  static const Lexicon plain{.plain = true};
  return data::lacks_diacritics(sentence) ? plain : marked;
}

/// As "Lan" is, but not "lan" or "LAN".
bool is_capitalised(const Word& word) {
  return word.exact != word.small && data::has_small_letter(word.exact) &&
         word.exact == data::capitalized(word.small, "vi");
}

bool is_any(const Word& word, std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, word.small) > 0;
}

/// "tên là", "tên tôi là", "tôi tên" and "mình là".
bool ends_in_introduction(Words before) {
  const Word& last = before.back();
  if (is_any(last, {"tên", "ten"})) return true;
  if (!is_any(last, {"là", "la"}) || before.size() < 2) return false;
  const Words near = before.last(std::min<std::size_t>(before.size(), 5));
  return is_any(near[near.size() - 2], {"tôi", "toi", "mình", "minh", "em", "tớ"}) ||
         std::ranges::any_of(near, [](const Word& word) {
           return is_any(word, {"tên", "ten"});
         });
}

/// A run of words with capitals, in its sentence.
struct Candidate {
  Words before, name, after;

  bool follows(const Syllables& words) const {
    return !before.empty() && words.contains(before.back().small);
  }
  bool is_whole_run() const { return before.empty() || !is_capitalised(before.back()); }
  /// With a capital, a form of address or a kind of place must be the first word.
  bool may_have_cue() const { return is_whole_run() || before.size() == 1; }
  bool starts_sentence() const {
    return before.empty() ||
           !(data::has_letter_or_digit(before.back().exact) || before.back().exact == ",");
  }
};

/// With one run of vowels, as "Giấy" has and "Paulo" has not.
bool is_syllable(const Word& word) {
  constexpr std::string_view kVowels = "aeiouy";
  const std::string plain = data::without_diacritics(word.small);
  const std::size_t end = plain.find_first_not_of(kVowels, plain.find_first_of(kVowels));
  return plain.find_first_of(kVowels, end) == std::string::npos;
}

bool looks_vietnamese(Words name) {
  return std::ranges::all_of(name, is_syllable) &&
         std::ranges::any_of(name, [](const Word& word) { return !data::is_ascii(word.exact); });
}

bool has_womans_middle_name(Words name) {
  return name.size() > 2 && is_any(name[1], {"thị", "thi"});
}

/// Given names with nothing before them to show it, as in "gặp Dũng" and "Lan ơi".
bool is_bare_name(const Candidate& candidate, const Lexicon& lists) {
  const auto& [before, name, after] = candidate;
  if (lists.plain || !candidate.is_whole_run()) return false;
  if (!after.empty() && after[0].small == "ơi") return true;
  const bool is_subject = !after.empty() && lists.after_subjects.contains(after[0].small);
  if (std::ranges::any_of(name,
                          [&](const Word& w) { return lists.sure_given.contains(w.exact); })) {
    return is_subject || name.size() > 1 || !candidate.starts_sentence();
  }
  // "miền Nam" is the South, and "tiếng Hoa" is Chinese.
  return is_subject && name.size() == 1 && !candidate.starts_sentence() &&
         !lists.countries.contains(name[0].exact) && !is_any(name[0], {"nam", "hoa"});
}

bool is_person(const Candidate& candidate, const Lexicon& lists) {
  const Words name = candidate.name;
  const auto is_given = [&](const Word& word) {
    return lists.sure_given.contains(word.exact) || lists.other_given.contains(word.exact);
  };
  const bool introduced = !candidate.before.empty() && ends_in_introduction(candidate.before);
  const bool addressed = candidate.may_have_cue() && (candidate.follows(lists.women_titles) ||
                                                      candidate.follows(lists.other_titles));
  const bool sure_family = lists.sure_family.contains(name[0].exact);
  if (name.size() > 1 && (sure_family || lists.other_family.contains(name[0].exact))) {
    if (std::ranges::all_of(name.subspan(1), is_given)) {
      return sure_family || addressed || introduced || name.size() > 2;
    }
    const bool has_middle_name = name.size() > 2 && is_given(name[1]);
    return addressed || (candidate.is_whole_run() && (sure_family || has_middle_name));
  }
  if (!sure_family && !std::ranges::all_of(name, is_given)) {
    return addressed && looks_vietnamese(name) &&
           (candidate.follows(lists.sure_titles) || is_given(name[0]));
  }
  if (introduced) return true;
  if (addressed) return name.size() > 1 || !lists.countries.contains(name[0].exact);
  return is_bare_name(candidate, lists);
}

/// One of Vietnam's many small places, which follows its kind: "quận Cầu Giấy".
bool is_place(const Candidate& candidate, const Lexicon& lists) {
  const Words before = candidate.before;
  if (!candidate.may_have_cue() || !candidate.follows(lists.kinds_of_place)) return false;
  // The cities of Vietnam are listed, and those of other countries have translations.
  if (before.size() > 1 && before[before.size() - 2].small == "thành") return false;
  return candidate.name.size() > 1 && looks_vietnamese(candidate.name);
}

Referent referent_of(const Candidate& candidate, const Lexicon& lists) {
  if (is_place(candidate, lists)) return Referent::kPlace;
  if (!is_person(candidate, lists)) return Referent::kNone;
  return has_womans_middle_name(candidate.name) || candidate.follows(lists.women_titles)
             ? Referent::kWoman
             : Referent::kPerson;
}

/// The longest name that ends the run of capitals `words[first, last)`.
std::optional<Span> name_in(Words words, std::size_t first, std::size_t last,
                            const Lexicon& lists) {
  // "Anh" is a given name too, but not as a first word before another.
  if (first == 0 && last > 1 && lists.other_titles.contains(words[0].small)) first = 1;
  for (first = std::max(first, last - std::min(last, kLongestName)); first < last; ++first) {
    const Words name = words.subspan(first, last - first);
    const Referent referent = referent_of({words.first(first), name, words.subspan(last)}, lists);
    if (referent == Referent::kNone) continue;
    Span span{name.front().begin, name.back().end, Span::Kind::kWord, {}, referent};
    for (const Word& word : name) {
      span.text.append(span.text.empty() ? "" : " ").append(data::without_diacritics(word.exact));
    }
    return span;
  }
  return std::nullopt;
}

bool overlaps(const Span& span, std::span<const Span> others) {
  const auto next = std::ranges::upper_bound(others, span.begin, {}, &Span::end);
  return next != others.end() && next->begin < span.end;
}

}  // namespace

std::vector<Span> find_names(std::string_view sentence, std::span<const Span> taken) {
  const std::vector<Word> words = words_of(sentence);
  const Lexicon& lists = lexicon_for(sentence);
  std::vector<Span> places = gazetteer().find(words, taken);
  std::vector<Span> unlisted;
  for (std::size_t first = 0, last = 0; first < words.size(); first = last + 1) {
    for (last = first; last < words.size() && is_capitalised(words[last]);) ++last;
    std::optional<Span> found = name_in(words, first, last, lists);
    if (!found || overlaps(*found, taken)) continue;
    // A place or a phrase gives way only to a name that holds it, as Lê Thanh Hoá does.
    const auto next = std::ranges::upper_bound(places, found->begin, {}, &Span::end);
    const bool cuts = next != places.end() && next->begin <= found->begin;
    if (!cuts) unlisted.push_back(std::move(*found));
  }
  std::erase_if(places, [&](const Span& place) {
    return place.text == kNoName || overlaps(place, unlisted);
  });
  for (Span& place : places) place.referent = Referent::kPlace;

  std::vector<Span> names;
  std::ranges::merge(places, unlisted, std::back_inserter(names), {}, &Span::begin, &Span::begin);
  return names;
}

bool has_name(std::string_view translation, std::string_view name) {
  std::string wanted = data::to_lower(name, "en");
  std::erase(wanted, ' ');
  const std::vector<Word> words = words_of(translation);
  for (auto first = words.begin(); first != words.end(); ++first) {
    if (first->exact == first->small) continue;  // So "an" is not An.
    std::string letters;
    for (auto word = first; word != words.end() && letters.size() < wanted.size(); ++word) {
      letters += data::without_diacritics(word->small);
    }
    if (letters == wanted) return true;
  }
  return false;
}

}  // namespace baton::document
