#pragma once

#include <cstdint>
#include <vector>

#include "parallel/comm/communicator.h"

namespace baton::parallel {

/// One rank's side of a transfer, already checked.
struct Transfer {
  enum class Kind : std::uint8_t { kSend, kReceive, kAllReduce, kReduceScatter, kAllGather };

  Kind kind = Kind::kSend;
  std::vector<Tensor> tensors;  ///< Each is one row. A collective has exactly one.
  std::vector<int> ranks;       ///< A collective's group, or else the sender and the receiver.
  int position = 0;             ///< This rank's, in `ranks`.

  bool collective() const { return kind != Kind::kSend && kind != Kind::kReceive; }
  bool sums() const { return kind == Kind::kAllReduce || kind == Kind::kReduceScatter; }
  bool spreads() const { return kind == Kind::kAllReduce || kind == Kind::kAllGather; }
  int members() const { return static_cast<int>(ranks.size()); }
  /// The other end of a send or a receive.
  int peer() const { return ranks[1 - position]; }
  std::size_t bytes() const;

  /// The part of a collective's tensor that one member sums, or passes on. It may be empty.
  Tensor part(int member) const;
};

/// Up to `count` elements of a one-row tensor, from `first`: fewer, or none, near its end.
Tensor piece_of(const Tensor& row, std::int64_t first, std::int64_t count);

}  // namespace baton::parallel
