#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "data/base/growing_array.h"

namespace baton::data {

/// Sentences of token ids, end to end in one array. They hold neither `<s>` nor `</s>`.
class Sentences {
 public:
  void push_back(std::span<const std::int32_t> sentence) {
    ids_.append(sentence);
    const std::uint64_t end = ids().size();
    ends_.append({&end, 1});
    longest_ = std::max(longest_, static_cast<int>(sentence.size()));
  }

  std::size_t size() const { return ends().size(); }
  bool empty() const { return ends().empty(); }

  std::span<const std::int32_t> operator[](std::size_t index) const {
    const std::size_t begin = index == 0 ? 0 : ends()[index - 1];
    return ids().subspan(begin, ends()[index] - begin);
  }

  /// The count of tokens in all sentences.
  std::int64_t tokens() const { return static_cast<std::int64_t>(ids().size()); }
  /// The count of tokens in the longest sentence.
  int longest() const { return longest_; }

  std::span<const std::int32_t> ids() const { return ids_.view(); }
  /// For each sentence, the offset in `ids()` just past it.
  std::span<const std::uint64_t> ends() const { return ends_.view(); }

  bool operator==(const Sentences&) const = default;

 private:
  GrowingArray<std::int32_t> ids_;
  GrowingArray<std::uint64_t> ends_;
  int longest_ = 0;
};

}  // namespace baton::data
