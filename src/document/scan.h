#pragma once

#include <string_view>

namespace baton::document {

/// What a line may hold. A false is certain, and spares the line ICU's rules and patterns.
struct Signs {
  bool sentences = false;  ///< More than one, with punctuation between them.
  bool spans = false;
};

/// One pass over the bytes of valid UTF-8.
Signs scan(std::string_view line);

}  // namespace baton::document
