#pragma once

#include <vector>

#include "parallel/plan/program.h"

namespace baton::parallel {

/// The passes of one micro-batch, block by block and slice by slice, and what each needs of the
/// others. It does not depend on where the blocks are.
struct PassGraph {
  /// A block's passes lie side by side, in the order in which they must run.
  struct Node {
    int block = 0;
    Action::Kind kind = Action::Kind::kForward;  ///< Never kBackward.
    int slice = kNone;
    int parts = 1;  ///< That the block's pass is cut into.
  };

  /// One block's use of a message.
  struct Reader {
    int block = 0;
    std::vector<ValueId> values;
    int needed_by = 0;    ///< The node that cannot begin without them.
    int returned_by = 0;  ///< The node that completes its share of their gradients.
    /// By value: the message that can relay it, or kNone. That is the same slice of a block which
    /// reads the value too, and whose output this block reads.
    std::vector<int> carriers;
  };

  /// What a block has written that can travel together: one slice of its sequences, or the rest.
  struct Message {
    int producer = 0;
    int slice = kNone;
    int written_by = 0;  ///< The node that completes the values.
    int taken_by = 0;    ///< The node that cannot begin without their gradients.
    std::vector<Reader> readers;
  };

  PassGraph(const Model& for_model, int time_slices);

  const Model& model;
  std::vector<Node> nodes;
  std::vector<Message> messages;
};

/// A message on its way to the readers in one other stage. Their gradients come back together.
struct Route {
  int message = 0;
  int stage = 0;
  std::vector<ValueId> values;  ///< Those that are read there, with any that it relays.
  std::vector<const PassGraph::Reader*> readers;
  bool summed = false;  ///< The sending stage has other shares of those gradients.
};

/// `stage_of` is by block. For `relay`, see `Plan::relay`.
std::vector<Route> find_routes(const PassGraph& graph, const std::vector<int>& stage_of,
                               bool relay);

}  // namespace baton::parallel
