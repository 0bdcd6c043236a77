// Unicode normalisation. data/text/text.h declares it.

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/utf8.h>

#include <cstdint>
#include <stdexcept>

#include "data/text/text.h"
#include "data/text/utf8.h"

namespace baton::data {
namespace {

/// How much of `text` to normalise at once. ICU orders a run of combining marks in quadratic time,
/// so a run of hundreds, which no language has, is ordered in parts.
std::int32_t slice_length(const icu::Normalizer2& nfc, std::string_view text) {
  constexpr std::int32_t kLongest = 1024;
  if (text.size() <= kLongest) return static_cast<std::int32_t>(text.size());
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  std::int32_t end = kLongest;
  U8_SET_CP_START(bytes, 0, end);
  for (UChar32 c = 0; end > kLongest / 2;) {
    U8_PREV_OR_FFFD(bytes, 0, end, c);
    if (nfc.hasBoundaryBefore(c) != 0) break;
  }
  return end;
}

}  // namespace

bool normalize_nfc(std::string& text) {
  if (is_ascii(text)) return false;
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* const nfc = icu::Normalizer2::getNFCInstance(status);
  std::string normal;
  icu::StringByteSink<std::string> sink(&normal);
  for (std::string_view rest = text; !rest.empty() && U_SUCCESS(status) != 0;) {
    const icu::StringPiece slice(rest.substr(0, slice_length(*nfc, rest)));
    const bool whole = slice.size() == std::ssize(text);
    if (whole && nfc->isNormalizedUTF8(slice, status) != 0) return false;
    nfc->normalizeUTF8(0, slice, sink, nullptr, status);
    rest.remove_prefix(slice.size());
  }
  if (U_FAILURE(status) != 0) throw std::runtime_error(std::string("ICU: ") + u_errorName(status));
  text.swap(normal);
  return text != normal;
}

}  // namespace baton::data
