#include "parallel/comm/transfer.h"

#include <algorithm>

namespace baton::parallel {

std::size_t Transfer::bytes() const {
  std::size_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.bytes();
  return total;
}

Tensor Transfer::part(int member) const {
  std::int64_t size = ceil_div<std::int64_t>(tensors[0].size(), members());
  // The parts of an all-reduce are ours to choose, and aligned ones are quicker to add.
  if (kind == Kind::kAllReduce) size = round_up<std::int64_t>(size, 128);
  return piece_of(tensors[0], member * size, size);
}

Tensor piece_of(const Tensor& row, std::int64_t first, std::int64_t count) {
  first = std::min(first, row.size());
  return Tensor::dense(row.as<std::byte>() + first * size_of(row.type), row.type, 1,
                       std::min(count, row.size() - first));
}

}  // namespace baton::parallel
