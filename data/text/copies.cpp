#include "data/text/copies.h"

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <vector>

#include "data/text/edit_distance.h"

namespace baton::data {
namespace {

constexpr std::size_t kShortest = 5;  // Shorter ones include years, which may become "the 90s".
constexpr std::size_t kLongest = 40;

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_capital(char c) {
  return c >= 'A' && c <= 'Z';
}

bool is_alphanumeric(char c) {
  return is_digit(c) || is_capital(c) || (c >= 'a' && c <= 'z');
}

/// Letters and digits alone, in capitals: "150,000" is a copy of "150000".
std::string key_of(std::string_view text) {
  std::string key;
  for (const char c : text) {
    if (is_alphanumeric(c)) key += static_cast<char>(std::toupper(c));
  }
  return key;
}

struct Code {
  std::size_t begin = 0;
  std::string text;
  std::string key;

  /// Separators in a number, and a unit behind it, are rightly written anew in a translation.
  bool must_be_copied() const {
    const bool is_number = std::ranges::all_of(text, is_digit);
    const auto fits = [](char c) { return is_capital(c) || is_digit(c) || c == '-'; };
    return key.size() >= kShortest &&
           (is_number || (is_capital(text[0]) && std::ranges::all_of(text, fits)));
  }
};

/// Runs of letters and digits, with the marks inside them, that have a digit.
std::vector<Code> find_codes(std::string_view text) {
  const auto joins = [&](std::size_t at) {
    if (at + 1 >= text.size() || !is_alphanumeric(text[at + 1])) return false;
    return text[at] == '-' || ((text[at] == '.' || text[at] == ',') && is_digit(text[at + 1]));
  };
  std::vector<Code> codes;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!is_alphanumeric(text[at])) continue;
    const std::size_t begin = at;
    while (at < text.size() && (is_alphanumeric(text[at]) || joins(at))) ++at;
    const std::string_view run = text.substr(begin, at - begin);
    if (run.size() <= kLongest && std::ranges::any_of(run, is_digit)) {
      codes.push_back({begin, std::string(run), key_of(run)});
    }
  }
  return codes;
}

}  // namespace

std::string repair_copies(std::string_view source, std::string translation) {
  const std::vector<Code> given = find_codes(source);
  if (std::ranges::none_of(given, &Code::must_be_copied)) return translation;
  const std::string all_letters = key_of(translation);
  const std::vector<Code> written = find_codes(translation);
  std::vector<const Code*> originals(written.size());  // Of those that are miscopied.
  for (const Code& code : given) {
    if (!code.must_be_copied() || std::ranges::count(written, code.key, &Code::key) > 0) continue;
    // One that is only spread over several words, as "090 123 456" is, has been copied.
    const bool spread = all_letters.find(code.key) != std::string::npos;
    std::size_t least = code.key.size() / 2 + 1;
    const Code** nearest = nullptr;
    for (std::size_t i = 0; i < written.size(); ++i) {
      const std::string& key = written[i].key;
      if (originals[i] != nullptr || (spread && key.find(code.key) == std::string::npos)) continue;
      // "COVID-19-related" has added a word, and no fault.
      if (written[i].text.find(code.text + '-') != std::string::npos) continue;
      const std::size_t distance = edit_distance(code.key, key);
      if (distance >= least || std::ranges::count(given, key, &Code::key) > 0) continue;
      least = distance;
      nearest = &originals[i];
    }
    if (nearest != nullptr) *nearest = &code;
  }
  for (std::size_t i = written.size(); i-- > 0;) {
    if (originals[i] != nullptr) {
      translation.replace(written[i].begin, written[i].text.size(), originals[i]->text);
    }
  }
  return translation;
}

}  // namespace baton::data
