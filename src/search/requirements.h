#pragma once

#include <cstdint>
#include <vector>

namespace baton::decode {

/// The most words in all the terms of one sentence.
inline constexpr int kMaxTermWords = 256;

/// Words that a translation must hold. None is the end of the sentence.
struct Requirements {
  std::vector<std::int32_t> prefix;
  std::vector<std::vector<std::int32_t>> terms;  ///< Each anywhere, in one piece. None is empty.

  bool empty() const { return prefix.empty() && terms.empty(); }
  int term_words() const;
  int words() const { return static_cast<int>(prefix.size()) + term_words(); }
  /// As a row of op::SteerWords::requirements.
  std::vector<std::int32_t> row() const;
};

}  // namespace baton::decode
