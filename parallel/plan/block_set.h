#pragma once

#include <string>
#include <vector>

#include "layers/model/model.h"

namespace baton::parallel {

/// Any of a model's blocks. A range costs no allocation.
class BlockSet {
 public:
  BlockSet() = default;
  BlockSet(int begin, int end) : span_{begin, end} {}
  BlockSet(BlockRange range) : span_(range) {}
  /// From ascending blocks.
  static BlockSet of(const std::vector<int>& blocks);

  bool empty() const { return span_.end <= span_.begin; }
  bool contains(int block) const;
  bool is_range() const { return gaps_.empty(); }
  /// From the first block to the last.
  BlockRange span() const { return span_; }
  /// Ascending.
  std::vector<int> list() const;

  bool operator==(const BlockSet&) const = default;

 private:
  BlockRange span_;
  std::vector<int> gaps_;  // The blocks within the span that are left out, ascending.
};

/// Such as "embedding/source to encoder/layer2, softmax".
std::string describe(const BlockSet& blocks, const Model& model);

}  // namespace baton::parallel
