#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace baton::document {

/// A word, or one character of any other kind but white space.
struct Word {
  std::size_t begin;
  std::size_t end;
  std::string exact;  ///< In one normal form, with Vietnamese tone marks in one place.
  std::string small;  ///< That in lower case.
};

std::vector<Word> words_of(std::string_view text);

}  // namespace baton::document
