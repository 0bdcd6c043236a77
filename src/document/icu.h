#pragma once

#include <unicode/utext.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace baton::document {

inline void check(UErrorCode status) {
  if (U_FAILURE(status) != 0) throw std::runtime_error(std::string("ICU: ") + u_errorName(status));
}

/// Lets ICU read UTF-8 in place, so that its offsets count bytes.
inline icu::LocalUTextPointer open_text(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  icu::LocalUTextPointer opened(
      utext_openUTF8(nullptr, text.data(), static_cast<std::int64_t>(text.size()), &status));
  check(status);
  return opened;
}

}  // namespace baton::document
