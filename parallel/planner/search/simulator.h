#pragma once

#include <vector>

#include "parallel/planner/hardware/topology.h"

namespace baton::parallel {

/// The seconds that each part of a program takes when nothing else is running.
struct Durations {
  std::vector<std::vector<double>> actions;  ///< By rank and action. Read for compute only.
  std::vector<double> transfers;
};

/// One update among many.
struct Simulation {
  double step_seconds = 0;
  std::vector<double> compute_seconds;  ///< By rank.
};

/// That any one rank takes part in.
int most_transfers(const Program& program);

/// Plays a program through as the executor would. A transfer begins when all its ranks have started
/// it and their links are free. Whatever runs at once is slowed as the topology says.
Simulation simulate(const Program& program, const Durations& durations, const Topology& topology);

}  // namespace baton::parallel
