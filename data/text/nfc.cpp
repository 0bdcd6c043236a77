// Unicode normalisation. data/text/text.h declares it.

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <stdexcept>

#include "data/text/text.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

constexpr std::int32_t kPlaneSize = 0x10000;
constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

/// utf8proc takes code points as signed numbers.
std::int32_t decode(std::string_view text, std::size_t& at) {
  return static_cast<std::int32_t>(decode_utf8(text, at));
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
  for (std::int32_t c = 0; c < kPlaneSize; ++c) {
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
  static const std::bitset<kPlaneSize> kStable = find_stable_code_points();
  return c < kPlaneSize && kStable[c];
}

/// Flags the first two bytes of each code point that is not stable.
using Suspects = std::array<std::array<bool, 256>, 256>;

Suspects find_suspects() {
  Suspects suspects{};
  for (std::int32_t c = 0; c < kPlaneSize; ++c) {
    if (is_stable(c)) continue;
    std::string bytes;
    append_utf8(bytes, static_cast<char32_t>(c));
    suspects[static_cast<unsigned char>(bytes[0])][static_cast<unsigned char>(bytes[1])] = true;
  }
  for (int beyond_plane = 0xF0; beyond_plane <= 0xF4; ++beyond_plane) {
    suspects[beyond_plane].fill(true);
  }
  return suspects;
}

/// A test without branches that nearly all real text passes.
bool is_surely_nfc(std::string_view text) {
  text.remove_prefix(count_leading_ascii(text));
  if (text.empty()) return true;
  static const Suspects kSuspects = find_suspects();
  bool suspect = false;
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    suspect |= kSuspects[previous][byte];
    previous = byte;
  }
  return !suspect && find_invalid_utf8(text) == std::string_view::npos;
}

/// The offset of the first code point from `at` on that is not stable, or the size of `text`.
std::size_t skip_stable(std::string_view text, std::size_t at) {
  while (at < text.size()) {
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

}  // namespace

bool normalize_nfc(std::string& text) {
  if (is_surely_nfc(text)) return false;

  std::size_t unstable = skip_stable(text, 0);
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

}  // namespace baton::data
