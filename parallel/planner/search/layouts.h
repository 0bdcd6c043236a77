#pragma once

#include <compare>
#include <map>
#include <vector>

#include "parallel/plan/pass_graph.h"
#include "parallel/planner/search/placement.h"

namespace baton::parallel {

/// What tells apart the wavefronts of one grid that have the same softmax shards and micro-batches.
struct Layout {
  /// By unit. A unit is a block, or the blocks that share a parameter: they stay together, so that
  /// its gradient crosses no link.
  std::vector<int> stages;
  int time_slices = 1;
  bool relay = false;

  auto operator<=>(const Layout&) const = default;
};

/// Turns layouts into plans, and says how long their steps would take, with the margin.
class Layouts {
 public:
  /// `turns` are the micro-batches for each replica.
  Layouts(Predictor& predictor, Schedule schedule, const Grid& grid, int softmax_shards, int turns);

  const Grid& grid() const { return grid_; }
  int units() const { return static_cast<int>(units_.size()); }
  /// The units before this one are the encoder's.
  int first_decoder_unit() const;

  /// Deals the heavy units out in turn, each to the stage with the least work in its own half of
  /// the model, since the encoder and the decoder are never busy together. There must be a unit for
  /// each stage.
  Layout dealt(int time_slices);
  /// Cuts each half into a run of units for each stage, which needs the fewest transfers. The
  /// decoder's runs begin at stage `shift`. Stages may be left empty.
  Layout in_runs(int time_slices, int shift);
  Plan plan_for(const Layout& layout);

  /// From the list schedule, which takes microseconds. Infinite if a stage is empty.
  double estimate(const Layout& layout);
  /// From the simulator, which takes some ten times as long.
  double simulate(const Layout& layout);
  /// Every layout that has been estimated, the fastest first.
  std::vector<Layout> ranking(std::size_t most) const;
  /// The work of those two so far, in scheduled passes and transfers.
  std::size_t effort() const { return effort_; }

 private:
  struct Unit {
    std::vector<int> blocks;
    double update_seconds = 0;
    double gradient_bytes = 0;
  };
  /// What does not depend on where the units are.
  struct Form {
    PassGraph graph;
    Plan plan;
  };
  struct Verdict {
    double estimate = 0;
    double margin = 0;
    std::size_t effort = 0;
    double simulated = 0;  ///< Zero until it is asked for.
  };

  void find_units();
  const Form& form_of(int time_slices);
  std::vector<double> work_of_units(int time_slices);
  std::vector<Stage> stages_of(const Layout& layout, int replicas) const;
  Verdict& verdict_on(const Layout& layout);
  Verdict judge(const Layout& layout);

  Predictor& predictor_;
  Schedule schedule_;
  Grid grid_;
  int softmax_shards_;
  int turns_;
  const Model& model_;
  std::vector<Unit> units_;
  std::map<int, Form> forms_;  // By slices.
  std::map<Layout, Verdict> verdicts_;
  std::size_t effort_ = 0;
};

/// With its stages numbered in the order of their first units, so that it has one spelling.
Layout renumbered(Layout layout);

}  // namespace baton::parallel
