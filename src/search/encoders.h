#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "src/search/replay.h"
#include "src/search/workspace.h"

namespace baton::decode {

/// A batch after the encoders. It lies in the workspace's memory, at the same addresses for the
/// same shape, until that moves.
struct Encoded {
  BatchShape shape;
  std::vector<std::vector<Tensor>> values;  ///< By member, and then by ValueId.
};

/// Runs the encoders of all members, and keeps a graph for each shape until the workspace's
/// memory moves.
class Encoders {
 public:
  explicit Encoders(Workspace& workspace) : workspace_(workspace) {}

  /// Queues the work. The result holds until the next call.
  const Encoded& run(std::span<const SentencePair> batch);

 private:
  struct Known {
    Encoded encoded;
    Replay replay;
  };

  Encoded encode(const BatchShape& shape, Arena& arena, bool dry);

  Workspace& workspace_;
  int moves_ = 0;                               // Of the workspace's memory, as `known_` has it.
  std::map<std::pair<int, int>, Known> known_;  // By sentences and source length.
};

}  // namespace baton::decode
