#include "src/document/glossary.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "data/corpus/pair_reader.h"
#include "data/text/text.h"
#include "data/text/utf8.h"
#include "src/document/characters.h"

namespace baton::document {
namespace {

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
    const std::vector<Word> words = words_of(term.source);
    std::string key;
    for (const Word& word : words) key.append(word.exact).push_back(' ');
    std::string target(trimmed(term.target));
    data::normalize_nfc(target);
    const std::string& kept = targets_.emplace(key, target).first->second;
    if (kept != target) {
      throw std::invalid_argument(
          fmt::format("entry {} of the glossary gives {} as {}, and an earlier one as {}", number,
                      data::quote(term.source), data::quote(target), data::quote(kept)));
    }
    longest_ = std::max(longest_, words.size());
  }
}

std::vector<Span> Glossary::find(std::span<const Word> words, std::span<const Span> taken) const {
  std::vector<Span> found;
  for (std::size_t first = 0; first < words.size();) {
    while (!taken.empty() && taken.front().end <= words[first].begin) taken = taken.subspan(1);
    const std::size_t limit =
        taken.empty() ? std::numeric_limits<std::size_t>::max() : taken.front().begin;
    std::string exact;
    std::string small;
    const std::string* target = nullptr;
    std::size_t next = first + 1;
    for (std::size_t i = first; i < std::min(words.size(), first + longest_); ++i) {
      if (words[i].end > limit) break;
      auto entry = targets_.find(exact.append(words[i].exact).append(" "));
      small.append(words[i].small).push_back(' ');
      if (entry == targets_.end()) entry = targets_.find(small);
      if (entry == targets_.end()) continue;
      target = &entry->second;
      next = i + 1;
    }
    if (target != nullptr) {
      found.push_back({words[first].begin, words[next - 1].end, Span::Kind::kWord, *target});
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
