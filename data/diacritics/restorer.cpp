#include "data/diacritics/restorer.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "data/text/letters.h"
#include "data/text/moses.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

using Word = TrigramModel::Word;

/// Learning stops here, which bounds its memory.
constexpr std::size_t kMostLearntWords = std::size_t{1} << 24;
constexpr std::size_t kLongestWordBytes = 64;
constexpr std::size_t kBeamWidth = 12;

bool is_in_word(char32_t character) {
  return (U_GET_GC_MASK(character) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_ND_MASK)) != 0;
}

/// The length of an entity of Moses at the start of `text`, or zero.
std::size_t entity_length(std::string_view text) {
  if (!text.starts_with('&')) return 0;
  const std::string_view entity = text.substr(0, text.substr(0, 6).find(';') + 1);
  return moses_unescape(entity).size() == 1 ? entity.size() : 0;
}

/// Runs of letters and digits, and each other sign by itself. So a tokenised sentence has the same
/// words as an ordinary one.
std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  bool after_letter = false;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t begin = at;
    const char32_t character = decode_utf8(text, at);
    at = std::max(at, begin + entity_length(text.substr(begin)));
    const bool is_letter = is_in_word(character);
    if (is_letter && after_letter) {
      words.back() = text.substr(begin - words.back().size(), words.back().size() + at - begin);
    } else if (u_isgraph(static_cast<UChar32>(character)) != 0) {
      words.push_back(text.substr(begin, at - begin));
    }
    after_letter = is_letter;
  }
  return words;
}

std::string in_case_of(std::string_view typed, std::string_view word) {
  std::u32string letters = to_code_points(word);
  for (std::size_t i = 0; i < std::min(typed.size(), letters.size()); ++i) {
    if (typed[i] >= 'A' && typed[i] <= 'Z')
      letters[i] = u_toupper(static_cast<UChar32>(letters[i]));
  }
  return from_code_points(letters);
}

/// A hypothesis of the search. What follows depends on its last two words alone.
struct Path {
  Word before_last = TrigramModel::kEnd;
  Word last = TrigramModel::kStart;
  float score = 0;
  std::size_t parent = 0;  // In the beam before.
};

void offer(std::vector<Path>& beam, const Path& path) {
  const auto rival = std::ranges::find_if(beam, [&](const Path& other) {
    return other.last == path.last && other.before_last == path.before_last;
  });
  if (rival == beam.end()) return beam.push_back(path);
  if (path.score > rival->score) *rival = path;
}

}  // namespace

std::string learn_diacritics(std::span<const std::string> lines, const std::string& language) {
  std::vector<std::string> words = TrigramModel::special_words();
  std::unordered_map<std::string, Word> by_spelling;
  std::unordered_map<std::string_view, Word> as_written;
  const auto id_of = [&](std::string_view written) {
    if (const auto found = as_written.find(written); found != as_written.end()) {
      return found->second;
    }
    if (written.size() > kLongestWordBytes || words.size() == TrigramModel::kMostWords) {
      return TrigramModel::kUnknown;
    }
    const auto [found, is_new] =
        by_spelling.try_emplace(to_lower(moses_unescape(written), language), words.size());
    if (is_new) words.push_back(found->first);
    return as_written[written] = found->second;
  };
  std::vector<Word> text;
  for (const std::string& line : lines) {
    if (text.size() >= kMostLearntWords) break;
    text.push_back(TrigramModel::kStart);
    for (const std::string_view word : words_of(line)) text.push_back(id_of(word));
    text.push_back(TrigramModel::kEnd);
  }
  const auto is_plain = [](const std::string& word) { return without_diacritics(word) == word; };
  return std::ranges::all_of(words, is_plain) ? "" : TrigramModel::estimate(words, text);
}

bool lacks_diacritics(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const char32_t character = decode_utf8(text, at);
    if (character >= 0x80 && is_in_word(character)) return false;
  }
  return has_letter(text);
}

DiacriticRestorer::DiacriticRestorer(TrigramModel model, std::string language)
    : model_(std::move(model)), language_(std::move(language)) {
  for (Word word = TrigramModel::kEnd + 1; word < model_.words().size(); ++word) {
    spellings_[without_diacritics(model_.words()[word])].push_back(word);
  }
}

std::vector<Word> DiacriticRestorer::likeliest_words(
    std::span<const std::string_view> typed) const {
  std::vector<std::vector<Path>> beams{{Path{}}};
  const auto advance = [&](const std::vector<Word>& choices) {
    std::vector<Path> beam;
    for (std::size_t parent = 0; parent < beams.back().size(); ++parent) {
      const Path& path = beams.back()[parent];
      for (const Word word : choices) {
        const float gain = model_.log_probability(path.before_last, path.last, word);
        offer(beam, {path.last, word, path.score + gain, parent});
      }
    }
    std::ranges::stable_sort(beam, std::greater(), &Path::score);
    beams.emplace_back(beam.begin(), beam.begin() + std::min(beam.size(), kBeamWidth));
  };
  const std::vector<Word> unknown{TrigramModel::kUnknown};
  for (const std::string_view word : typed) {
    const auto found = spellings_.find(to_lower(moses_unescape(word), language_));
    advance(found == spellings_.end() ? unknown : found->second);
  }
  advance({TrigramModel::kEnd});

  std::vector<Word> words(typed.size());
  std::size_t chosen = beams.back().front().parent;
  for (std::size_t i = words.size(); i > 0; chosen = beams[i--][chosen].parent) {
    words[i - 1] = beams[i][chosen].last;
  }
  return words;
}

std::string DiacriticRestorer::restore(std::string_view sentence) const {
  const std::vector<std::string_view> typed = words_of(sentence);
  const std::vector<Word> words = likeliest_words(typed);
  std::string restored;
  std::size_t done = 0;
  for (std::size_t i = 0; i < typed.size(); ++i) {
    const std::string& word = model_.words()[words[i]];
    if (is_ascii(word) || !is_ascii(typed[i])) continue;
    const auto begin = static_cast<std::size_t>(typed[i].data() - sentence.data());
    restored.append(sentence, done, begin - done).append(in_case_of(typed[i], word));
    done = begin + typed[i].size();
  }
  return restored.append(sentence, done);
}

}  // namespace baton::data
