#include "src/document/glossary.h"

#include <fmt/format.h>
#include <unicode/locid.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "data/corpus/pair_reader.h"
#include "data/text/text.h"
#include "data/text/utf8.h"
#include "data/text/vietnamese.h"
#include "src/document/characters.h"

namespace baton::document {
namespace {

/// A word, or one character of any other kind.
struct Unit {
  std::size_t begin;
  std::size_t end;
  std::string exact;
  std::string small;
};

std::vector<Unit> units_of(std::string_view text) {
  std::vector<Unit> units;
  for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    do end = next_offset(text, end);
    while (is_inside_word(text, end));
    if (is_space(character_at(text, begin))) continue;
    Unit unit{begin, end, std::string(text.substr(begin, end - begin)), {}};
    data::normalize_nfc(unit.exact);
    data::fold_vietnamese_tones(unit.exact);
    if (unit.exact == "\u2019") unit.exact = "'";
    icu::UnicodeString::fromUTF8(unit.exact)
        .toLower(icu::Locale::getRoot())
        .toUTF8String(unit.small);
    units.push_back(std::move(unit));
  }
  return units;
}

void check_side(std::string_view text, std::size_t number) {
  const bool is_line = data::find_invalid_utf8(text) == std::string_view::npos &&
                       text.find_first_of(std::string_view("\n\r\0", 3)) == std::string_view::npos;
  if (is_line && !trimmed(text).empty()) return;
  throw std::invalid_argument(fmt::format("entry {} of the glossary has a side that is {}", number,
                                          is_line ? "empty" : "not one line of UTF-8"));
}

}  // namespace

Glossary::Glossary(std::span<const Term> terms) {
  std::size_t number = 0;
  for (const Term& term : terms) {
    check_side(term.source, ++number);
    check_side(term.target, number);
    const std::vector<Unit> units = units_of(term.source);
    std::string key;
    for (const Unit& unit : units) key.append(unit.exact).push_back(' ');
    std::string target(trimmed(term.target));
    data::normalize_nfc(target);
    const std::string& kept = targets_.emplace(key, target).first->second;
    if (kept != target) {
      throw std::invalid_argument(
          fmt::format("entry {} of the glossary gives {} as {}, and an earlier one as {}", number,
                      data::quote(term.source), data::quote(target), data::quote(kept)));
    }
    longest_ = std::max(longest_, units.size());
  }
}

std::vector<Span> Glossary::find(std::string_view text, std::span<const Span> taken) const {
  const std::vector<Unit> units = units_of(text);
  std::vector<Span> found;
  for (std::size_t first = 0; first < units.size();) {
    while (!taken.empty() && taken.front().end <= units[first].begin) taken = taken.subspan(1);
    const std::size_t limit = taken.empty() ? text.size() : taken.front().begin;
    std::string exact;
    std::string small;
    const std::string* target = nullptr;
    std::size_t next = first + 1;
    for (std::size_t i = first; i < std::min(units.size(), first + longest_); ++i) {
      if (units[i].end > limit) break;
      auto entry = targets_.find(exact.append(units[i].exact).append(" "));
      small.append(units[i].small).push_back(' ');
      if (entry == targets_.end()) entry = targets_.find(small);
      if (entry == targets_.end()) continue;
      target = &entry->second;
      next = i + 1;
    }
    if (target != nullptr) {
      found.push_back({units[first].begin, units[next - 1].end, Span::Kind::kWord, *target});
    }
    first = next;
  }
  return found;
}

std::vector<Term> read_glossary(const std::filesystem::path& path,
                                const std::string& source_language,
                                const std::string& target_language,
                                const std::vector<std::string>& columns, data::Notes& notes) {
  data::CorpusOptions options;
  options.prefix = path.string();
  options.src = source_language;
  options.tgt = target_language;
  options.columns_flag = "--glossary_columns";
  data::choose_columns(columns, options);
  data::PairReader reader(options);
  std::vector<Term> terms;
  for (Term term; reader.next(term.source, term.target);) {
    const bool has_source = !trimmed(term.source).empty();
    if (has_source != !trimmed(term.target).empty()) {
      notes.warn(reader.place(0), "a term with one side empty is left out");
    } else if (has_source) {
      terms.push_back(term);
    }
  }
  notes.append(reader.notes());
  return terms;
}

}  // namespace baton::document
