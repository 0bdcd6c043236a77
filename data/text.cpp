#include "data/text.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <stdexcept>

namespace baton::data {
namespace {

constexpr std::int32_t kFirstCombiningMark = 0x300;
constexpr std::int32_t kPlaneSize = 0x10000;
constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

/// The offset of the first byte from `at` on that is not ASCII, or the size of `text`.
std::size_t skip_ascii(std::string_view text, std::size_t at) {
  for (std::uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + at, sizeof word);
    if ((word & 0x8080808080808080) != 0) break;
  }
  while (at < text.size() && static_cast<unsigned char>(text[at]) < 0x80) ++at;
  return at;
}

/// Decodes the code point at `at` and steps over it. On invalid UTF-8 it stays, and returns -1.
std::int32_t try_decode(std::string_view text, std::size_t& at) {
  std::int32_t code_point = -1;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at),
                       static_cast<utf8proc_ssize_t>(text.size() - at), &code_point);
  if (length < 0) return -1;
  at += static_cast<std::size_t>(length);
  return code_point;
}

std::int32_t decode(std::string_view text, std::size_t& at) {
  const std::int32_t code_point = try_decode(text, at);
  if (code_point < 0) {
    throw std::invalid_argument(fmt::format("the text is not valid UTF-8 at byte {}", at + 1));
  }
  return code_point;
}

bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

utf8proc_ssize_t checked(utf8proc_ssize_t result) {
  if (result < 0) throw std::runtime_error(fmt::format("utf8proc: {}", utf8proc_errmsg(result)));
  return result;
}

void append_decomposed(std::vector<std::int32_t>& run, std::int32_t code_point) {
  std::array<std::int32_t, 8> parts{};  // A canonical decomposition has four parts at most.
  int boundary_class = 0;
  const utf8proc_ssize_t count = checked(
      utf8proc_decompose_char(code_point, parts.data(), parts.size(), kNfc, &boundary_class));
  run.insert(run.end(), parts.begin(), parts.begin() + count);
}

int combining_class(std::int32_t code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

/// Turns decomposed code points into NFC. utf8proc's own ordering of marks takes quadratic time,
/// which a line with thousands of them would make felt.
void compose(std::vector<std::int32_t>& run) {
  const auto is_starter = [](std::int32_t c) { return combining_class(c) == 0; };
  for (auto first = run.begin(); first != run.end();) {
    first = std::find_if_not(first, run.end(), is_starter);
    const auto last = std::find_if(first, run.end(), is_starter);
    std::stable_sort(first, last, [](std::int32_t a, std::int32_t b) {
      return combining_class(a) < combining_class(b);
    });
    first = last;
  }
  run.resize(checked(
      utf8proc_normalize_utf32(run.data(), static_cast<utf8proc_ssize_t>(run.size()), kNfc)));
}

bool may_join_previous(std::int32_t c) {
  const utf8proc_category_t category = utf8proc_category(c);
  const bool hangul_vowel_or_final = (c >= 0x1161 && c <= 0x1175) || (c >= 0x11A8 && c <= 0x11C2);
  return hangul_vowel_or_final || category == UTF8PROC_CATEGORY_MN ||
         category == UTF8PROC_CATEGORY_MC || category == UTF8PROC_CATEGORY_ME;
}

std::bitset<kPlaneSize> find_stable_code_points() {
  std::bitset<kPlaneSize> stable;
  std::vector<std::int32_t> run;
  for (std::int32_t c = kFirstCombiningMark; c < kPlaneSize; ++c) {
    if (may_join_previous(c)) continue;
    run.clear();
    append_decomposed(run, c);
    if (run.size() > 1) compose(run);
    stable[c] = run.size() == 1 && run[0] == c;
  }
  return stable;
}

/// Whether `c` is known to be in NFC by itself, and to be unaffected by what comes before it.
bool is_stable(std::int32_t c) {
  if (c < kFirstCombiningMark) return true;
  static const std::bitset<kPlaneSize> kStable = find_stable_code_points();
  return c < kPlaneSize && kStable[c];
}

/// The offset of the first code point from `at` on that is not stable, or the size of `text`.
std::size_t skip_stable(std::string_view text, std::size_t at) {
  while ((at = skip_ascii(text, at)) < text.size()) {
    const std::size_t start = at;
    if (!is_stable(decode(text, at))) return start;
  }
  return at;
}

/// Normalises the code point at `at` and the unstable ones after it, and returns where they end.
std::size_t append_normalized_run(std::string& out, std::string_view text, std::size_t at) {
  std::vector<std::int32_t> run;
  append_decomposed(run, decode(text, at));
  for (std::size_t next = at; at < text.size(); at = next) {
    const std::int32_t c = decode(text, next);
    if (is_stable(c)) break;
    append_decomposed(run, c);
  }
  compose(run);
  for (const std::int32_t c : run) append_utf8(out, static_cast<char32_t>(c));
  return at;
}

bool is_separator(char c) {
  return c == ' ' || (c >= '\t' && c <= '\r');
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
  constexpr std::string_view kWordStart = "\u2581";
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

std::size_t find_invalid_utf8(std::string_view text) {
  for (std::size_t at = 0; (at = skip_ascii(text, at)) < text.size();) {
    if (try_decode(text, at) < 0) return at;
  }
  return std::string_view::npos;
}

std::u32string to_code_points(std::string_view text) {
  std::u32string code_points;
  code_points.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    code_points += static_cast<char32_t>(decode(text, at));
  }
  return code_points;
}

void append_utf8(std::string& text, char32_t code_point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t length =
      utf8proc_encode_char(static_cast<std::int32_t>(code_point), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), static_cast<std::size_t>(length));
}

bool normalize_nfc(std::string& text) {
  std::size_t unstable = skip_stable(text, 0);
  if (unstable == text.size()) return false;

  std::string normal;
  std::size_t done = 0;
  while (unstable < text.size()) {
    // The run begins with the stable code point before it, which its marks may join.
    std::size_t begin = unstable > done ? unstable - 1 : done;
    while (is_continuation(text[begin])) --begin;
    normal.append(text, done, begin - done);
    done = append_normalized_run(normal, text, begin);
    unstable = skip_stable(text, done);
  }
  normal.append(text, done);
  text.swap(normal);
  return text != normal;
}

std::string_view take_token(std::string_view& rest) {
  std::size_t begin = 0;
  while (begin < rest.size() && is_separator(rest[begin])) ++begin;
  std::size_t end = begin;
  while (end < rest.size() && !is_separator(rest[end])) ++end;
  const std::string_view token = rest.substr(begin, end - begin);
  rest.remove_prefix(end);
  return token;
}

std::vector<std::string_view> split_tokens(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (auto token = take_token(text); !token.empty(); token = take_token(text)) {
    tokens.push_back(token);
  }
  return tokens;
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
