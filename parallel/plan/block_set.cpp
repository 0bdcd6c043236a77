#include "parallel/plan/block_set.h"

#include <algorithm>

namespace baton::parallel {

BlockSet BlockSet::of(const std::vector<int>& blocks) {
  if (blocks.empty()) return {};
  BlockSet set(blocks.front(), blocks.back() + 1);
  for (int b = set.span_.begin; b < set.span_.end; ++b) {
    if (!std::ranges::binary_search(blocks, b)) set.gaps_.push_back(b);
  }
  return set;
}

bool BlockSet::contains(int block) const {
  return span_.begin <= block && block < span_.end && !std::ranges::binary_search(gaps_, block);
}

std::vector<int> BlockSet::list() const {
  std::vector<int> blocks;
  for (int b = span_.begin; b < span_.end; ++b) {
    if (contains(b)) blocks.push_back(b);
  }
  return blocks;
}

std::string describe(const BlockSet& blocks, const Model& model) {
  std::string text;
  for (const int b : blocks.list()) {
    if (!blocks.contains(b - 1)) {
      text += (text.empty() ? "" : ", ") + model.block(b).name();
    } else if (!blocks.contains(b + 1)) {
      text += " to " + model.block(b).name();
    }
  }
  return text;
}

}  // namespace baton::parallel
