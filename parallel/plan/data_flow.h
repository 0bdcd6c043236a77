#pragma once

#include <vector>

#include "parallel/plan/program.h"

namespace baton::parallel {

/// The checker's account of one micro-batch on one rank: which passes have run, and which slices of
/// which values and gradients are there. It goes by the blocks' declarations alone, and shares
/// nothing with the compiler.
///
/// Each call returns what is wrong with taking that step now, or null.
class DataFlow {
 public:
  /// Who writes and reads each value. It is the same for all micro-batches of a rank.
  struct Wiring {
    Wiring(const Model& whole, const Program& program, int own_rank);

    const Model& model;
    const BlockSet& blocks;
    int rank;
    int slices;
    std::vector<int> producers;             ///< By value, or kNone.
    std::vector<std::vector<int>> readers;  ///< By value: those on this rank.
  };

  explicit DataFlow(const Wiring& wiring);

  /// Before any step, each of the micro-batch's transfers that the rank takes part in.
  const char* expect(const PlannedTransfer& transfer);
  /// After those: a gradient must come back the way that each value goes.
  const char* balanced() const;

  const char* pass(const Action& action);
  const char* start(const PlannedTransfer& transfer) const;
  void finish(const PlannedTransfer& transfer);
  const char* add_gradients(const PlannedTransfer& transfer);

  bool has_weight_gradient(int block) const { return blocks_[block].weights; }
  bool finished() const { return unfinished_ == 0; }

 private:
  struct BlockState {
    int forward = 0;  ///< Slices done, counted from the first.
    int input = 0;    ///< Counted from the last.
    bool weights = false;
  };

  /// One slice of one value.
  struct Piece {
    bool arrived = false;
    int sent = 0;         ///< Sends, less the gradients that are to come back.
    int received = 0;     ///< Receives, less the gradients that are to go back.
    int sending = 0;      ///< Sends that have yet to end.
    int owed = 0;         ///< Gradients that have yet to come and be added.
    int overwriting = 0;  ///< Those of them that land in the gradient itself.
  };

  Interval slices_of(int slice) const;
  Piece& piece(ValueId id, std::int64_t slice) { return pieces_[id * wiring_.slices + slice]; }
  const Piece& piece(ValueId id, std::int64_t slice) const {
    return pieces_[id * wiring_.slices + slice];
  }
  template <typename Visit>
  void for_pieces(const PlannedTransfer& transfer, const Visit& visit);

  bool has_value(ValueId id, Interval slices) const;
  const char* has_gradient(ValueId id, Interval slices) const;
  const char* forward(int b, int slice);
  const char* backward_input(int b, int slice);
  const char* backward_weights(int b);

  const Wiring& wiring_;
  std::vector<BlockState> blocks_;
  std::vector<Piece> pieces_;
  int unfinished_;  // Blocks, transfers and additions.
};

}  // namespace baton::parallel
