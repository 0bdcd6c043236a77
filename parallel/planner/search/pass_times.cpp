#include "parallel/planner/search/pass_times.h"

#include <algorithm>

namespace baton::parallel {
namespace {

using Kind = Action::Kind;

bool share_any(const std::vector<ValueId>& one, const std::vector<ValueId>& other) {
  return std::ranges::find_first_of(one, other) != one.end();
}

double time_of(Kind kind, const RangeTimes& range) {
  if (kind == Kind::kForward) return range.passes.forward;
  if (kind == Kind::kBackward) return range.backward;
  return kind == Kind::kBackwardInput ? range.passes.backward_input : range.passes.backward_weights;
}

}  // namespace

PassTimes::PassTimes(const Model& model, SizeTimes times, double scale)
    : model_(model),
      times_(std::move(times)),
      known_(std::size_t{kPasses} * model.block_count() * model.block_count(), -1) {
  for (const Kind kind :
       {Kind::kForward, Kind::kBackward, Kind::kBackwardInput, Kind::kBackwardWeights}) {
    Overlap& overlap = overlaps_.at(static_cast<int>(kind)) = calibrate(kind);
    overlap.factor *= scale;
  }
}

double PassTimes::seconds(Kind kind, BlockRange range) const {
  const int pass = static_cast<int>(kind);
  const int blocks = model_.block_count();
  double& known = known_.at((pass * blocks + range.begin) * blocks + range.end - 1);
  if (known < 0) {
    const auto [chain, sum] = bounds(kind, range);
    known = overlaps_[pass].factor * (chain + overlaps_[pass].serial * (sum - chain));
  }
  return known;
}

PassTimes::Bounds PassTimes::bounds(Kind kind, BlockRange range) const {
  const bool forward = kind == Kind::kForward;
  const auto block_at = [&](int turn) {
    return forward ? range.begin + turn : range.end - 1 - turn;
  };
  Bounds bounds;
  std::vector<double> ends;  // Of the passes that others wait for, by turn.
  for (int turn = 0; turn < range.end - range.begin; ++turn) {
    const Block& block = model_.block(block_at(turn));
    double begin = 0;
    for (int before = 0; before < turn; ++before) {
      const Block& other = model_.block(block_at(before));
      // The readers of a value add to its gradient in turn.
      const bool waits = forward ? share_any(block.reads(), other.writes())
                                 : share_any(block.writes(), other.reads()) ||
                                       share_any(block.reads(), other.reads());
      if (waits) begin = std::max(begin, ends[before]);
    }
    const BlockCost& cost = times_.blocks.at(block_at(turn));
    double awaited = forward ? cost.forward : cost.backward_input;
    if (kind == Kind::kBackwardWeights) awaited = 0;
    const double beside = forward || kind == Kind::kBackwardInput ? 0 : cost.backward_weights;
    ends.push_back(begin + awaited);
    bounds = {std::max(bounds.chain, ends.back() + beside), bounds.sum + awaited + beside};
  }
  return bounds;
}

PassTimes::Overlap PassTimes::calibrate(Kind kind) const {
  Bounds total;
  double measured = 0;
  for (const RangeTimes& range : times_.ranges) {
    const Bounds one = bounds(kind, range.blocks);
    total = {total.chain + one.chain, total.sum + one.sum};
    measured += time_of(kind, range);
  }
  if (total.chain == 0 || measured == 0) return {};
  const double beside = total.sum - total.chain;
  const double serial = beside > 0 ? std::clamp((measured - total.chain) / beside, 0.0, 1.0) : 1;
  return {serial, measured / (total.chain + serial * beside)};
}

}  // namespace baton::parallel
