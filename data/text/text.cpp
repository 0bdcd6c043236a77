#include "data/text/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "data/base/eight_bytes.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

bool is_separator(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
}

bool is_unicode_space(char32_t c) {
  constexpr std::u32string_view kOthers = U"\x85\u00A0\u1680\u2028\u2029\u202F\u205F\u3000\uFEFF";
  return (c >= 0x2000 && c <= 0x200A) || kOthers.find(c) != std::u32string_view::npos;
}

/// The offset of the first separator from `at` on, or the size of `text`.
std::size_t find_separator(std::string_view text, std::size_t at) {
  while (at < text.size()) {
    // A byte up to a space borrows from its top bit. So do the zeros past the end of the text.
    const std::uint64_t bytes = first_eight(text.substr(at));
    const std::size_t above_space = before_top_bit((bytes - (' ' + 1) * kEachByte) & ~bytes);
    at += above_space;
    if (above_space == 8) continue;
    if (at == text.size() || is_separator(text[at])) break;
    ++at;
  }
  return at;
}

std::string join_tokens(std::string_view text) {
  std::string joined;
  for (const std::string_view token : split_tokens(text)) {
    if (!joined.empty()) joined += ' ';
    joined += token;
  }
  return joined;
}

std::string join_bpe(std::string_view text) {
  constexpr std::string_view kContinues = "@@";
  std::string joined;
  for (const std::string_view piece : split_tokens(text)) {
    const bool continues = piece.ends_with(kContinues);
    joined += piece.substr(0, piece.size() - (continues ? kContinues.size() : 0));
    if (!continues) joined += ' ';
  }
  return joined;
}

std::string join_spm(std::string_view text) {
  std::string joined;
  while (!text.empty()) {
    const bool starts_word = text.starts_with(kWordStart);
    if (starts_word) {
      joined += ' ';
    } else if (!is_separator(text.front())) {
      joined += text.front();
    }
    text.remove_prefix(starts_word ? kWordStart.size() : 1);
  }
  return joined;
}

}  // namespace

std::string_view take_token(std::string_view& rest) {
  std::size_t begin = 0;
  while (begin < rest.size() && is_separator(rest[begin])) ++begin;
  const std::size_t end = find_separator(rest, begin);
  const std::string_view token = rest.substr(begin, end - begin);
  rest.remove_prefix(end);
  return token;
}

std::string_view take_part(std::string_view& rest) {
  std::size_t begin = 0;
  std::size_t end = 0;
  for (std::size_t next = 0; next < rest.size(); end = next) {
    if (!is_unicode_space(decode_utf8(rest, next))) continue;
    if (end > begin) break;
    begin = next;
  }
  const std::string_view part = rest.substr(begin, end - begin);
  rest.remove_prefix(end);
  return part;
}

bool is_blank(std::string_view text) {
  return std::ranges::all_of(text, is_separator);
}

bool is_number(std::string_view text) {
  return text.find_first_not_of("0123456789.,+-eE ") == std::string_view::npos &&
         text.find_first_of("0123456789") != std::string_view::npos;
}

std::vector<std::string_view> split_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (auto token = take_token(text); !token.empty(); token = take_token(text)) {
    tokens.push_back(token);
  }
  return tokens;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::string_view rest = text;
  std::string changed;
  for (std::size_t at = 0; (at = rest.find(from)) != std::string_view::npos;) {
    changed.append(rest.substr(0, at)).append(to);
    rest.remove_prefix(at + from.size());
  }
  if (rest.size() < text.size()) text = changed.append(rest);
}

std::string quote(std::string_view token) {
  constexpr std::size_t kShownBytes = 60;
  std::size_t shown = std::min(token.size(), kShownBytes);
  while (shown < token.size() && is_continuation(token[shown])) ++shown;
  std::string quoted = "'";
  for (const char c : token.substr(0, shown)) {
    const auto byte = static_cast<unsigned char>(c);
    quoted += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02X}", byte) : std::string(1, c);
  }
  return quoted + (shown < token.size() ? "...'" : "'");
}

Subwords parse_subwords(std::string_view name) {
  if (name.empty()) return Subwords::kNone;
  if (name == "bpe") return Subwords::kBpe;
  if (name == "spm") return Subwords::kSpm;
  throw std::invalid_argument(
      fmt::format("--subword_option must be bpe, spm or empty, not {}", quote(name)));
}

std::string join_subwords(std::string_view text, Subwords subwords) {
  if (subwords == Subwords::kBpe) return join_tokens(join_bpe(text));
  if (subwords == Subwords::kSpm) return join_tokens(join_spm(text));
  return join_tokens(text);
}

}  // namespace baton::data
