#pragma once

#include <string>
#include <vector>

#include "parallel/planner/profiling/trial.h"
#include "src/plan/planning.h"

// What `baton plan` and `baton compare` print. docs/planner.md has the keys of the JSON.

namespace baton::plan {

/// A finalist that has been run.
struct Compared {
  std::size_t finalist = 0;
  parallel::Measurement measurement;
};

std::string to_json(const Planning& planning, const Model& model,
                    const std::vector<Compared>& compared = {});

/// The ranked table, the chosen plan and the reason.
std::string describe(const Planning& planning, const Model& model);
/// Measured beside predicted.
std::string describe(const Planning& planning, const Model& model,
                     const std::vector<Compared>& compared);

}  // namespace baton::plan
